#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "server/engine/emitter.h"
#include "server/engine/transitions.h"

namespace viterbi::engine {

// A compiled hidden Markov model. Immutable, so any number of threads may share it.
//
// Here and in the Make functions of its parts, parameters must already be checked: shapes agree,
// nothing is NaN or outside its range, and an impossible log weight is kImpossible.
class Model {
 public:
  // `log_final` may be empty, which lets a path end anywhere.
  Model(std::span<const double> log_initial, std::span<const double> log_final,
        std::unique_ptr<const Transitions> transitions, std::unique_ptr<const Emitter> emitter);

  int states() const;
  // The numbers in one observation.
  int columns() const;
  // The memory that the model holds.
  size_t bytes() const;
};

}  // namespace viterbi::engine
