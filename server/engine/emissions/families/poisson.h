#pragma once

#include <memory>
#include <span>

#include "server/engine/emissions/emitter.h"

namespace viterbi::engine {

// `rates` is states × columns; none is negative.
std::unique_ptr<const Emitter> MakePoisson(int states, int columns, std::span<const double> rates);

}  // namespace viterbi::engine
