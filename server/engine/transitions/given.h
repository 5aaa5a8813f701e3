#pragma once

#include <memory>

#include "server/engine/transitions/transitions.h"

namespace viterbi::engine {

// The square of this fits an int.
inline constexpr int kMaxGivenStates = 46'000;

// The kernel whose step data are the weights themselves: a table of states × states, row =
// from-state. They are natural logs, or else plain numbers.
std::unique_ptr<const Transitions> MakeGivenTransitions(int states, bool logs);

}  // namespace viterbi::engine
