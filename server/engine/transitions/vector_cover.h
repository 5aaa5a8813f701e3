#pragma once

#include <cstdint>
#include <vector>

#include "server/engine/numeric/aligned.h"
#include "server/engine/transitions/kernels.h"

namespace viterbi::engine {

// A sparse matrix's moves, gathered into terms that vector operations can serve. A diagonal takes
// consecutive sources to a batch of consecutive targets, as in a band. A fan takes one source to a
// group of targets, as in a k-mer model. What fits neither is left over.
struct VectorCover {
  static constexpr int kBatchGroups = 4;
  static constexpr int kBatch = kBatchGroups * kGroup;

  // The groups of a batch take their fans in turn, filled up with impossible ones to one number.
  struct Batch {
    int32_t diagonals = 0;
    int32_t fans_per_group = 0;
  };

  // One word, to cost one load.
  class Term {
   public:
    Term() = default;
    Term(int source, uint64_t weights)
        : bits_(weights << 32 | static_cast<uint32_t>(source + kBatch)) {}

    // An offset into a row that has kBatch more entries at each end.
    size_t source() const { return static_cast<uint32_t>(bits_); }
    // An offset into `log_weights`.
    size_t weights() const { return bits_ >> 32; }

   private:
    uint64_t bits_ = 0;
  };

  explicit VectorCover(const IncomingEdges& incoming);

  size_t bytes() const { return BytesOf(batches, terms, log_weights, leftovers); }

  std::vector<Batch> batches;
  // Per batch: its diagonals, then [fan][group].
  std::vector<Term> terms;
  AlignedDoubles log_weights;
  std::vector<Edge> leftovers;
};

}  // namespace viterbi::engine
