#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "server/engine/input/input.h"
#include "server/engine/input/to_doubles.h"
#include "server/engine/model.h"
#include "server/engine/numeric/buffer.h"

namespace viterbi::engine {

// Adds a range that starts no earlier than the last one ends, and joins the two if they touch.
inline void AppendRange(StepRange range, std::vector<StepRange>& ranges) {
  if (!ranges.empty() && ranges.back().end == range.first) {
    ranges.back().end = range.end;
  } else {
    ranges.push_back(range);
  }
}

// Takes a cache-sized block of input through checks, the emitter and the constraints. The search
// sees only what comes out.
class Scorer {
 public:
  Scorer(const Model& model, const Input& input, MemoryMeter* meter);

  // Scores at least one and at most `steps` steps from `step` on, as padded rows, and sets `steps`
  // to their number. It stops before a bad value, and fails if that comes first. If the paths
  // begin at `step`, its step data are not checked.
  absl::Status ScoreRows(int64_t step, bool begins, int64_t& steps);

  // The most steps of a LaneBlock.
  int lane_block_steps() const { return lane_block_steps_; }
  // Scores `view` from each of `starts` on, as LoadLanes reads it, for a LaneBlock. Constraints
  // are not applied. False if anything is amiss, which ScoreRows will then explain.
  bool ScoreLanes(const ObservationView& view, const LaneStarts& starts);

  // The latest block's.
  const double* scores() const { return scores_.data(); }
  const double* step_data() const { return step_data_.data(); }

  // Frees the block.
  void Trim() {
    for (Buffer<double>* buffer : {&values_, &scratch_, &scores_, &step_data_}) buffer->Release();
  }

  // Whether a value was missing in any block since the last call.
  bool TakeSawMissing() { return std::exchange(saw_missing_, false); }
  // Extends `ranges` with those of some scored steps at which nothing was observed.
  absl::Status FindMissing(StepRange steps, MeteredVector<StepRange>& ranges);

  // The error for a scored step at which every path died.
  absl::Status NoPath(int64_t step);

 private:
  // ScoreRows, without the constraints.
  absl::Status Emit(int64_t step, int64_t& steps);
  absl::Status LoadStepData(int64_t step, bool begins, int64_t& steps);
  // Whether a state can emit the observation at `step`, but with a score that float64 cannot hold.
  bool Overflows(int64_t step);
  // Sets `steps` to the number of loaded steps before the first bad value.
  absl::Status FindBadValue(int64_t step, const ObservationView& view, int64_t& steps) const;

  const Emitter& emitter_;
  const Transitions& transitions_;
  const Input& input_;
  int stride_;
  int block_steps_;
  int lane_block_steps_;
  Buffer<double> values_;
  Buffer<double> scratch_;
  Buffer<double> scores_;
  Buffer<double> step_data_;
  bool saw_missing_ = false;
};

}  // namespace viterbi::engine
