#include "server/engine/parallel/lane_split.h"

#include <algorithm>

namespace viterbi::engine {

namespace {

// Each sweep makes at least one more stretch right. Past a few, one lane alone is quicker.
constexpr int kMaxSweeps = 3;
// LaneSplit cannot pause, and beside emissions that cost this much they gain little.
constexpr double kMaxNanosForMinSteps = 10 * Pace::kSliceNanos;

int64_t MaxSteps(const Model& model, double step_nanos) {
  // An emitter's estimate includes a row's padding, which stretches do not score.
  const double scoring_nanos = model.emitter().step_nanos() * model.states() / model.stride();
  if (scoring_nanos * LaneSplit::kMinSteps > kMaxNanosForMinSteps) return 0;
  return std::max(LaneSplit::kMinSteps, 3 * Pace::PerSlice(step_nanos));
}

}  // namespace

LaneSplit::LaneSplit(const Model& model, Record record, Scorer& scorer, MemoryMeter* meter)
    : transitions_(model.transitions()),
      record_(record),
      scorer_(scorer),
      row_doubles_(model.states() * kGroup),
      step_nanos_(0.025 * model.states() * model.states() + model.emitter().step_nanos()),
      max_steps_(MaxSteps(model, step_nanos_)),
      buffer_(meter) {}

bool LaneSplit::Advance(const ObservationView& view, Recurrence::Run& run) {
  stretch_steps_ = view.steps / kGroup / kLaneRunSteps * kLaneRunSteps;
  // A rerun can stop only after a block, so short stretches get short blocks.
  block_steps_ = std::clamp<int64_t>(stretch_steps_ / 64 * kLaneRunSteps, kLaneRunSteps,
                                     scorer_.lane_block_steps());
  blocks_ = (stretch_steps_ + block_steps_ - 1) / block_steps_;
  run.steps = 0;
  if (!buffer_.Fit((2 + blocks_) * (row_doubles_ + kGroup)).ok()) return false;

  const int states = transitions_.states();
  std::fill_n(starts(), row_doubles_, 0);
  for (int state = 0; state < states; ++state) starts()[state * kGroup] = run.row[state];
  int right = 0;
  for (int sweep = 0; sweep < kMaxSweeps && right < kGroup; ++sweep) {
    std::copy_n(starts(), row_doubles_, rows());
    if (!Sweep(view, sweep > 0, run)) return false;
    right = ChainStarts();
  }

  for (int state = 0; state < states; ++state) {
    run.row[state] = note(blocks_ - 1)[state * kGroup + right - 1];
  }
  for (int lane = 0; lane < right; ++lane) {
    ExactSum total;
    for (int64_t block = 0; block < blocks_; ++block) total.Add(note(block)[row_doubles_ + lane]);
    run.total->Add(total);
  }
  run.steps = right * stretch_steps_;
  return right == kGroup;
}

bool LaneSplit::Sweep(const ObservationView& view, bool rerun, Recurrence::Run& run) {
  const size_t record_bytes = transitions_.traits().record_bytes(record_);
  LaneStarts first_steps;
  for (int lane = 0; lane < kGroup; ++lane) first_steps[lane] = lane * stretch_steps_;
  for (int64_t block = 0; block < blocks_; ++block) {
    const int64_t first = block * block_steps_;
    const int steps = std::min<int64_t>(block_steps_, stretch_steps_ - first);
    run.nanos += steps * kGroup * step_nanos_;
    if (!scorer_.ScoreLanes(view.Slice(first, steps), first_steps) ||
        !transitions_.AdvanceLanes({scorer_.scores(), steps, rows(), note(block) + row_doubles_,
                                    record_, run.records + first * record_bytes, stretch_steps_})) {
      return false;
    }
    if (rerun && std::equal(rows(), rows() + row_doubles_, note(block))) break;
    std::copy_n(rows(), row_doubles_, note(block));
  }
  return true;
}

int LaneSplit::ChainStarts() {
  const double* ends = note(blocks_ - 1);
  int right = kGroup;
  for (int i = 0; i < row_doubles_; ++i) {
    const int lane = i % kGroup;
    if (lane == 0 || starts()[i] == ends[i - 1]) continue;
    starts()[i] = ends[i - 1];
    right = std::min(right, lane);
  }
  return right;
}

}  // namespace viterbi::engine
