#pragma once

#include <cstdint>

#include "server/base/sliced.h"
#include "server/engine/input/constraints.h"
#include "server/engine/input/observations.h"
#include "server/engine/model.h"
#include "server/engine/numeric/buffer.h"

namespace viterbi::engine {

// A sequence's observations, step data and constraints, by absolute step: the caller's current
// chunk, and a copy of those earlier steps that may be needed again.
class Input {
 public:
  Input(const Model& model, MemoryMeter* meter)
      : columns_(model.columns()),
        step_columns_(model.step_columns()),
        constraints_(model.states(), meter),
        kept_(meter),
        kept_step_data_(meter) {}

  // Empties it, with the next chunk to start at `step`.
  void Reset(int64_t step);
  // The previous chunk, if any, must have been released.
  void Push(const ObservationView& chunk) { chunk_ = chunk; }
  // Lets go of the caller's chunk and of all steps before `keep_from`.
  Sliced Release(int64_t keep_from, Pace& pace);

  int64_t end() const { return chunk_first_ + chunk_.steps; }
  // At least one and at most `steps` steps, from `step` on.
  ObservationView Read(int64_t step, int64_t steps) const;

  Constraints& constraints() { return constraints_; }
  const Constraints& constraints() const { return constraints_; }

 private:
  int columns_;
  int step_columns_;
  Constraints constraints_;
  ObservationView chunk_;
  int64_t chunk_first_ = 0;
  // The steps from kept_first_ to chunk_first_.
  MeteredVector<double> kept_;
  MeteredVector<double> kept_step_data_;
  int64_t kept_first_ = 0;
};

}  // namespace viterbi::engine
