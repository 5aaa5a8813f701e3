#pragma once

#include <memory>
#include <span>

#include "server/engine/emissions/emitter.h"

namespace viterbi::engine {

// `rates` is states × columns; all are positive.
std::unique_ptr<const Emitter> MakeExponential(int states, int columns,
                                               std::span<const double> rates);

}  // namespace viterbi::engine
