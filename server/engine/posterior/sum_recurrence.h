#pragma once

#include "server/engine/input/input.h"
#include "server/engine/input/scorer.h"
#include "server/engine/model.h"
#include "server/engine/transitions/sum_step.h"
#include "server/engine/trellis/trellis.h"

namespace viterbi::engine {

// The forward algorithm: each row of weights holds the summed probability of all paths into each
// state. A step's record is its own padded row, then its scores.
class SumRecurrence : public Recurrence {
 public:
  SumRecurrence(const Model& model, const Input& input, MemoryMeter* meter)
      : model_(model), scorer_(model, input, meter), step_(meter), predicted_(meter) {}

  // Must come before Advance.
  Sliced Prepare(Pace& pace);

  size_t record_bytes() const override { return 2 * model_.stride() * sizeof(double); }
  absl::Status Advance(Run& run) override;

 private:
  const Model& model_;
  Scorer scorer_;
  SumStep step_;
  Buffer<double> predicted_;
};

}  // namespace viterbi::engine
