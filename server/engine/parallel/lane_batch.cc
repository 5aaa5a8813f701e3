#include "server/engine/parallel/lane_batch.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "server/engine/parallel/lane_split.h"

namespace viterbi::engine {

int LaneBatch::MaxSteps(const Model& model) {
  if (!model.transitions().traits().has_lanes) return 0;
  // Decode cannot pause.
  return std::min<double>(LaneSplit::kMinSteps - 1,
                          3 * Pace::kSliceNanos / kGroup / model.step_nanos());
}

LaneBatch::LaneBatch(const Model& model, const JoinedBatch& batch, MemoryMeter* meter)
    : model_(model),
      batch_(batch),
      record_bytes_(model.transitions().traits().record_bytes(Record::kBackPointers)),
      no_input_(model, meter),
      scorer_(model, no_input_, meter),
      rows_(meter),
      records_(meter) {}

bool LaneBatch::Decode(std::span<const int32_t> group) {
  if (group.size() < kLeastSequences) return false;
  if (!backoff_.ready()) {
    backoff_.Waited(1);
    return false;
  }
  const bool decoded = TryDecode(group);
  backoff_.Report(decoded, 1);
  return decoded;
}

bool LaneBatch::TryDecode(std::span<const int32_t> group) {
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

bool LaneBatch::Forward(const LaneStarts& starts, int steps) {
  const int row_doubles = model_.states() * kGroup;
  lane_steps_ = (steps + kLaneRunSteps - 1) / kLaneRunSteps * kLaneRunSteps;
  if (!rows_.Fit(row_doubles).ok() || !records_.Fit(kGroup * lane_steps_ * record_bytes_).ok()) {
    return false;
  }
  for (int done = 0; done < steps;) {
    // Step 0 has no transition, and is scored together with the first block.
    const int skipped = done == 0;
    const int count = std::min(steps - done, skipped + scorer_.lane_block_steps());
    const bool scored = scorer_.ScoreLanes(batch_.observations.Slice(done, count), starts);
    if (scorer_.TakeSawMissing() || !scored) return false;
    if (done == 0 && !FirstStep(scorer_.scores())) return false;
    double totals[kGroup];
    if (!model_.transitions().AdvanceLanes(
            {scorer_.scores() + skipped * row_doubles, count - skipped, rows_.data(), totals,
             Record::kBackPointers, &records_[(done + skipped - 1) * record_bytes_],
             lane_steps_})) {
      return false;
    }
    for (int lane = 0; lane < kGroup; ++lane) totals_[lane].Add(totals[lane]);
    done += count;
  }
  return true;
}

bool LaneBatch::FirstStep(const double* __restrict scores) {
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

LengthGroups::LengthGroups(std::span<const int64_t> lengths, int max_steps)
    : order_(lengths.size()) {
  // Sorting only among neighbours keeps their input and output in the cache.
  constexpr int64_t kWindow = 4096;
  starts_.reserve(lengths.size() + 1);
  for (int64_t first = 0; first < std::ssize(lengths); first += kWindow) {
    AddWindow(lengths, first, std::min<int64_t>(first + kWindow, lengths.size()), max_steps);
  }
  starts_.push_back(lengths.size());
}

// A counting sort. Empty and long sequences share the last bin, so that the long ones come at the
// end of a batch, where a BatchCursor's shares are small.
void LengthGroups::AddWindow(std::span<const int64_t> lengths, int first, int end, int max_steps) {
  const auto bin_of = [&](int index) { return std::min<uint64_t>(lengths[index] - 1, max_steps); };
  std::vector<int32_t> next(max_steps + 1);
  for (int index = first; index < end; ++index) ++next[bin_of(index)];
  std::exclusive_scan(next.begin(), next.end(), next.begin(), first);
  for (int index = first; index < end; ++index) order_[next[bin_of(index)]++] = index;

  for (int bin = 0, place = first; bin <= max_steps; ++bin) {
    while (place < next[bin]) {
      starts_.push_back(place);
      const int left = next[bin] - place;
      place += bin < max_steps && left >= LaneBatch::kLeastSequences ? std::min(left, kGroup) : 1;
    }
  }
}

}  // namespace viterbi::engine
