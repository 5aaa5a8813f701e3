#pragma once

#include <cstdint>
#include <vector>

#include "server/engine/numeric/buffer.h"
#include "server/engine/transitions/transitions.h"

namespace viterbi::engine {

// Where a sparse model's moves can lead, whatever their weights.
class Reach {
 public:
  Reach(const Transitions& transitions, MemoryMeter* meter)
      : transitions_(transitions), reservation_(meter) {}

  // Must come first, and does nothing the second time.
  Sliced Build(Pace& pace);
  // Once built: false if the model has too many moves to list, and nothing else may be called.
  bool usable() const { return !starts_.empty(); }

  // True only if `steps` + 1 moves from `state` can end where `steps` moves from `next` cannot. May
  // miss such a place. Adds its cost to `nanos`.
  bool LeadsFurther(StateId state, StateId next, int64_t steps, double& nanos);

 private:
  // The states within some moves of one, nearest first.
  struct Ball {
    std::vector<StateId> states;
    // Where the states that take all the moves begin.
    size_t rim = 0;
    std::vector<bool> contains;
  };

  // Returns how many moves it tried.
  size_t Fill(Ball& ball, StateId centre, int64_t radius) const;

  const Transitions& transitions_;
  bool built_ = false;
  // The moves out of state i lead to targets_[starts_[i], starts_[i + 1]).
  std::vector<size_t> starts_;
  std::vector<StateId> targets_;
  Ball from_state_;
  Ball from_next_;
  Reservation reservation_;
};

}  // namespace viterbi::engine
