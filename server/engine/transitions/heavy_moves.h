#pragma once

#include <span>
#include <vector>

#include "server/engine/numeric/aligned.h"
#include "server/engine/transitions/kernels.h"

namespace viterbi::engine {

// Each target's heaviest moves from other states, in rounds, with a bound on all lighter ones.
class HeavyMoves {
 public:
  static constexpr int kRounds = 8;
  static constexpr int kPerRound = 4;

  explicit HeavyMoves(const IncomingEdges& incoming);

  // A padded row of each state's heaviest move.
  const double* heaviest() const { return heaviest_.data(); }
  size_t bytes() const { return BytesOf(rounds_, heaviest_); }

  // Raises next[target] by a round of moves for each of `targets`. Keeps in `targets` those that a
  // later move from a source at `floor` might raise further, and returns their number.
  size_t Try(int index, double floor, const double* row, double* next,
             std::span<uint32_t> targets) const;

 private:
  // Filled up with impossible moves.
  struct Round {
    double log_weights[kPerRound];
    StateId sources[kPerRound];
    // No later move weighs more.
    double rest;
  };

  size_t states_;
  std::vector<Round> rounds_;
  AlignedDoubles heaviest_;
};

}  // namespace viterbi::engine
