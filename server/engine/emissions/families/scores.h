#pragma once

#include <memory>

#include "server/engine/emissions/emitter.h"

namespace viterbi::engine {

enum class ScoreScale { kLog, kProbability };

// An observation is the caller's own score for each state.
std::unique_ptr<const Emitter> MakeScores(int states, ScoreScale scale);

}  // namespace viterbi::engine
