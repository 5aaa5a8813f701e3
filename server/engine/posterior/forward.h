#pragma once

#include <cstdint>

#include "server/engine/input/input.h"
#include "server/engine/input/scorer.h"
#include "server/engine/model.h"
#include "server/engine/numeric/buffer.h"
#include "server/engine/trellis/trellis.h"

namespace viterbi::engine {

// The forward algorithm over an Input. Each row of weights (weight_rows.h) holds the summed
// probability of all paths into each state, which gives P(state | the observations so far).
class Forward : private Recurrence {
 public:
  struct Options {
    // Whether each step adds a row of probabilities to filtered().
    bool gives_filtered = true;
    // Whether the trellis keeps the steps, for a pass backwards.
    bool keeps_records = false;
    // As in Trellis::Options.
    bool frugal = false;
  };

  // What the trellis holds for a step.
  struct StepRecord {
    const double* row;
    // These only with `keeps_records`.
    const double* scores;
    const double* step_data;
  };

  Forward(const Model& model, const Input& input, const Options& options, Pace& pace,
          MemoryMeter* meter);

  absl::Status Restart(const StartRow& start = {}) { return trellis_.Restart(start); }
  Sliced Consume(int64_t end);

  // `segment` must have its records.
  StepRecord RecordOf(const Trellis::Segment& segment, int64_t step) const {
    const auto* row = reinterpret_cast<const double*>(
        trellis_.RecordsOf(segment) + (step - segment.first) * trellis_.record_bytes());
    const size_t stride = options_.keeps_records ? model_.stride() : 0;
    return {row, row + stride, row + 2 * stride};
  }

  Trellis& trellis() { return trellis_; }
  const Trellis& trellis() const { return trellis_; }
  // The owner may empty it at any time.
  MeteredVector<double>& filtered() { return filtered_; }
  const MeteredVector<double>& filtered() const { return filtered_; }

 private:
  size_t record_bytes() const override {
    const size_t stride = model_.stride();
    return (options_.keeps_records ? 2 * stride + padded_step_columns_ : stride) * sizeof(double);
  }
  absl::Status Advance(Run& run) override;
  void Trim() override {
    scorer_.Trim();
    scratch_.Release();
  }
  // For the steps from `first` on, which all lie in the last segment.
  absl::Status AppendFiltered(int64_t first);

  const Model& model_;
  Options options_;
  // With the group that a sum step may read past their end.
  size_t padded_step_columns_;
  Pace& pace_;
  Scorer scorer_;
  const SumStep* sum_ = nullptr;
  // A padded row, and then the sum step's.
  Buffer<double> scratch_;
  Trellis trellis_;
  MeteredVector<double> filtered_;
};

}  // namespace viterbi::engine
