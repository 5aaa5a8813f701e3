#pragma once

#include <memory>
#include <span>

#include "server/engine/emissions/emitter.h"

namespace viterbi::engine {

// `probabilities` is states × columns: the chances of a 1.
std::unique_ptr<const Emitter> MakeBernoulli(int states, int columns,
                                             std::span<const double> probabilities);

}  // namespace viterbi::engine
