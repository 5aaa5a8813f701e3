#pragma once

#include "server/engine/emissions/emitter.h"

// What the families with factorials share.

namespace viterbi::engine {

inline constexpr Domain kCountDomain{0, 0x1p53, true, "a whole number from 0 to 2^53"};

// From here on the textbook formulas cancel too much, and centred forms take over.
inline constexpr int kLargeCount = 4096;

// log x!, for a whole number below kLargeCount.
double LogFactorial(double x);

// x log x - x - log Γ(x + 1), for any x ≥ 0, free of cancellation.
double StirlingRemainder(double x);

}  // namespace viterbi::engine
