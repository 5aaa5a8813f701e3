#pragma once

#include <vector>

#include "server/engine/aligned.h"
#include "server/engine/transitions/kernels.h"

namespace viterbi::engine {

// Each target's heaviest moves from other states, in rounds, with a bound on all lighter ones.
class HeavyMoves {
 public:
  static constexpr int kRounds = 4;
  static constexpr int kPerRound = 8;

  // Filled up with impossible moves.
  struct Round {
    double log_weights[kPerRound];
    StateId sources[kPerRound];
    // No later move weighs more.
    double rest;
  };

  explicit HeavyMoves(const Columns& columns);

  const Round& round(int index, StateId target) const { return rounds_[index * states_ + target]; }
  // Padded rows: each state's weight of staying, and its heaviest other move.
  const double* stay() const { return stay_.data(); }
  const double* heaviest() const { return heaviest_.data(); }
  size_t bytes() const { return BytesOf(rounds_, stay_, heaviest_); }

 private:
  size_t states_;
  std::vector<Round> rounds_;
  AlignedDoubles stay_;
  AlignedDoubles heaviest_;
};

}  // namespace viterbi::engine
