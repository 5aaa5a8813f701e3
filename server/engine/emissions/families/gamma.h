#pragma once

#include <memory>
#include <span>

#include "server/engine/emissions/emitter.h"

namespace viterbi::engine {

// `shapes` and `rates` are states × columns; all are positive.
std::unique_ptr<const Emitter> MakeGamma(int states, int columns, std::span<const double> shapes,
                                         std::span<const double> rates);

}  // namespace viterbi::engine
