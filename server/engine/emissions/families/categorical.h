#pragma once

#include <memory>
#include <span>

#include "server/engine/emissions/emitter.h"

namespace viterbi::engine {

// `log_weights` is states × symbols. An observation is one symbol index.
std::unique_ptr<const Emitter> MakeCategorical(int states, int symbols,
                                               std::span<const double> log_weights);

}  // namespace viterbi::engine
