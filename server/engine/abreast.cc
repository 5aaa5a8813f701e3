#include "server/engine/abreast.h"

#include <algorithm>
#include <cmath>

#include "server/engine/stretches.h"

namespace viterbi::engine {

int Abreast::MaxSteps(const Model& model) {
  if (!model.transitions().has_stretches()) return 0;
  // Decode cannot pause.
  return std::min<double>(Stretches::kMinSteps - 1,
                          3 * Pace::kSliceNanos / kGroup / model.step_nanos());
}

Abreast::Abreast(const Model& model, const JoinedBatch& batch, MemoryMeter* meter)
    : model_(model),
      batch_(batch),
      record_bytes_(model.transitions().record_bytes(Record::kAncestry)),
      no_input_(model.states(), model.columns(), meter),
      scorer_(model, no_input_, meter),
      rows_(meter),
      records_(meter) {}

bool Abreast::Decode(std::span<const int32_t> group) {
  if (group.size() < kLeastSequences) return false;
  if (!backoff_.ready()) {
    backoff_.Waited(1);
    return false;
  }
  const bool decoded = TryDecode(group);
  backoff_.Report(decoded, 1);
  return decoded;
}

bool Abreast::TryDecode(std::span<const int32_t> group) {
  const int count = group.size();
  const int steps = batch_.lengths[group[0]];
  // Idle lanes repeat the last sequence.
  LaneStarts starts;
  for (int lane = 0; lane < kGroup; ++lane) {
    starts[lane] = batch_.first_steps[group[std::min(lane, count - 1)]];
  }
  if (!Forward(starts, steps)) return false;

  Model::Ending endings[kGroup];
  for (int lane = 0; lane < count; ++lane) {
    endings[lane] = model_.BestEnding(&rows_[lane], kGroup);
    if (endings[lane].log_weight < -kFarGap / 2) return false;
  }
  for (int lane = 0; lane < count; ++lane) {
    StateId* path = &batch_.states[starts[lane]];
    path[0] = model_.transitions()
                  .Trace(&records_[lane * lane_steps_ * record_bytes_], steps - 1,
                         endings[lane].state, path + 1)
                  .before;
    totals_[lane].Add(endings[lane].log_weight);
    batch_.log_probabilities[group[lane]] = totals_[lane].value();
  }
  return true;
}

bool Abreast::Forward(const LaneStarts& starts, int steps) {
  const int row_doubles = model_.states() * kGroup;
  lane_steps_ = (steps + kStretchRunSteps - 1) / kStretchRunSteps * kStretchRunSteps;
  if (!rows_.Fit(row_doubles).ok() || !records_.Fit(kGroup * lane_steps_ * record_bytes_).ok()) {
    return false;
  }
  for (int done = 0; done < steps;) {
    // Step 0 has no transition, and is scored together with the first block.
    const int skipped = done == 0;
    const int count = std::min(steps - done, skipped + scorer_.stretch_block_steps());
    const bool scored = scorer_.ScoreLanes(batch_.observations.Slice(done, count), starts);
    if (scorer_.TakeSawMissing() || !scored) return false;
    if (done == 0 && !FirstStep(scorer_.scores())) return false;
    double totals[kGroup];
    if (!model_.transitions().AdvanceStretches(
            {scorer_.scores() + skipped * row_doubles, count - skipped, rows_.data(), totals,
             Record::kAncestry, &records_[(done + skipped - 1) * record_bytes_], lane_steps_})) {
      return false;
    }
    for (int lane = 0; lane < kGroup; ++lane) totals_[lane].Add(totals[lane]);
    done += count;
  }
  return true;
}

bool Abreast::FirstStep(const double* __restrict scores) {
  double* __restrict rows = rows_.data();
  double leaders[kGroup];
  std::fill_n(leaders, kGroup, kImpossible);
  for (int state = 0; state < model_.states(); ++state) {
    const double initial = model_.log_initial()[state];
    for (int lane = 0; lane < kGroup; ++lane) {
      const double weight = rows[state * kGroup + lane] = initial + scores[state * kGroup + lane];
      leaders[lane] = std::max(leaders[lane], weight);
    }
  }
  for (int lane = 0; lane < kGroup; ++lane) {
    if (std::abs(leaders[lane]) > kOrdinaryScore) return false;
    totals_[lane] = ExactSum({leaders[lane], 0});
  }
  for (int state = 0; state < model_.states(); ++state) {
    for (int lane = 0; lane < kGroup; ++lane) rows[state * kGroup + lane] -= leaders[lane];
  }
  return true;
}

}  // namespace viterbi::engine
