#pragma once

#include <memory>
#include <span>

#include "server/engine/types.h"

namespace viterbi::engine {

class Transitions {
 public:
  virtual ~Transitions() = default;
};

struct Edge {
  StateId source;
  StateId target;
  double log_weight;
};

// Both pick the kernel that suits the weights' structure, whichever form they came in.
// `log_weights` is states × states, row = from-state.
std::unique_ptr<const Transitions> MakeTransitions(int states, std::span<const double> log_weights);
// `edges` may be in any order, but none may repeat.
std::unique_ptr<const Transitions> MakeTransitions(int states, std::span<const Edge> edges);

}  // namespace viterbi::engine
