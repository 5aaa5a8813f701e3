#pragma once

#include <cstdint>
#include <vector>

#include "server/engine/aligned.h"
#include "server/engine/transitions/kernels.h"

namespace viterbi::engine {

// A sparse matrix's moves, gathered into terms that each serve a group of targets with one vector
// operation. A diagonal term takes consecutive sources to consecutive targets, as in a band; a fan
// takes one source to several targets, as in a k-mer model. What fits neither is left over.
struct VectorCover {
  struct Group {
    int32_t diagonals = 0;
    int32_t fans = 0;
  };

  explicit VectorCover(const Columns& columns);

  size_t bytes() const { return BytesOf(groups, sources, log_weights, leftovers); }

  // For each group of targets, how many of the following terms are its own. Diagonals come first.
  std::vector<Group> groups;
  // Per term: its first or only source, and a weight for each target.
  std::vector<StateId> sources;
  AlignedDoubles log_weights;
  std::vector<Edge> leftovers;
};

}  // namespace viterbi::engine
