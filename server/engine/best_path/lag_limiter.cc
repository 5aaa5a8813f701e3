#include "server/engine/best_path/lag_limiter.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "server/engine/numeric/weight_rows.h"

namespace viterbi::engine {
namespace {

constexpr int64_t kMinBlockSteps = 3;
constexpr int64_t kMaxBlockSteps = 4096;
// JoinNearby cannot pause.
constexpr int64_t kMaxNearbySteps = 32;
// No ordinary block moves the leading score by this much.
constexpr double kOutlier = 0x1p30;

}  // namespace

LagLimiter::LagLimiter(const Model& model, PathSearch& search, const StreamOptions& options,
                       Pace& pace, MemoryMeter* meter)
    : model_(model),
      search_(search),
      lag_(options.max_lag_steps.value_or(0)),
      resumable_(options.resumable),
      pace_(pace),
      block_steps_(kMinBlockSteps),
      leaders_(meter),
      scratch_row_(meter),
      path_(meter),
      anchor_(meter) {}

absl::Status LagLimiter::Start(const StreamCheckpoint& origin) {
  if (!origin.row.empty()) forced_end_ = origin.settled_steps;
  far_since_ = origin.far_since;
  watched_total_ = forcing() ? search_.trellis().total().value() : 0;
  watched_end_ = forcing() ? origin.steps_received : 0;
  if (!resumable_) return absl::OkStatus();
  VITERBI_RETURN_IF_ERROR(anchor_.Fit(model_.stride()));
  if (origin.settled_steps > 0) CopyRowToAnchor();
  return absl::OkStatus();
}

void LagLimiter::CopyRowToAnchor() {
  std::copy_n(search_.trellis().row(), model_.stride(), anchor_.data());
  anchor_step_ = search_.end();
}

Sliced LagLimiter::Consume(int64_t end) {
  // Noting the row in passing spares a long chunk the work of carrying the anchor through it.
  if (resumable_ && end - search_.end() > lag_) {
    co_await ConsumeAndForce(end - lag_);
    CopyRowToAnchor();
  }
  co_await ConsumeAndForce(end);
  if (!forcing()) co_await search_.Settle();
  if (!resumable_) co_return;
  if (forcing()) {
    co_await search_.trellis().CarryRow({anchor_step_, settled_end()}, anchor_.data());
  } else {
    std::fill_n(anchor_.data(), model_.stride(), kImpossible);
    anchor_[search_.output().last_state] = 0;
  }
  anchor_step_ = settled_end();
}

Sliced LagLimiter::ConsumeAndForce(int64_t end) {
  while (search_.end() < end) {
    const int64_t first = search_.end();
    if (forcing() && end - first > 1 && block_backoff_.ready()) {
      const int64_t steps = std::min(block_steps_, end - first);
      co_await leaders_.Fit(steps);
      co_await scratch_row_.Fit(model_.stride());
      co_await search_.ConsumeWhileApart(first + steps, leaders_.data(), scratch_row_.data());
      const bool apart = search_.end() > first;
      block_steps_ = apart ? std::min(2 * block_steps_, kMaxBlockSteps) : kMinBlockSteps;
      block_backoff_.Report(apart, kMinBlockSteps);
      if (apart) {
        co_await Force(search_.end() - first);
        continue;
      }
    }
    block_backoff_.Waited(1);
    co_await search_.Consume(end - settled_end() > lag_ ? settled_end() + lag_ + 1 : end);
    if (search_.unsettled_steps() <= lag_) continue;
    // With few states, following them all costs little more than a probe.
    const bool probes = forcing() && !model_.transitions().traits().has_lanes;
    co_await search_.Settle(probes ? Effort::kLikelyApart : Effort::kThorough);
    if (search_.unsettled_steps() <= lag_) continue;
    co_await leaders_.Fit(1);
    leaders_[0] = LeaderOfRow(search_.trellis().row());
    co_await Force(1);
  }
}

Sliced LagLimiter::Force(int64_t count) {
  co_await WatchFarPaths();
  const int64_t oldest = settled_end(), first = search_.end() - count;
  // Old steps go once they are half of the path, so that moving the rest is paid for.
  std::vector<StateId>& path = path_.items;
  int64_t stale = std::max(oldest, path_first_ + std::ssize(path));
  if (2 * (oldest - path_first_) >= std::ssize(path)) {
    path.erase(path.begin(), path.end() - (stale - oldest));
    path_first_ = oldest;
  }
  co_await path_.Grow(search_.end() - stale, pace_);

  const double nanos = 2 + model_.transitions().traits().predecessor_nanos;
  for (int64_t i = 0; i < count; ++i) {
    Node node{first + i, leaders_[i]};
    if (stale < node.step || !JoinNearby(node, oldest + i)) co_await Join(node, oldest + i, stale);
    stale = first + i + 1;
    leaders_[i] = *PathAt(oldest + i);
    if (i % 64 == 0) co_await pace_.Spend(std::min<int64_t>(64, count - i) * nanos);
  }
  co_await search_.Force({leaders_.data(), leaders_.data() + count});
  forced_end_ = settled_end();
}

bool LagLimiter::JoinNearby(Node& node, int64_t floor) {
  Trellis& trellis = search_.trellis();
  const Trellis::Segment& segment = trellis.segment(trellis.segment_count() - 1);
  const int64_t lowest = std::max({floor + 1, segment.first, node.step - kMaxNearbySteps});
  for (; node.step >= lowest; --node.step) {
    const std::byte* record =
        &segment.records[(node.step - segment.first) * trellis.record_bytes()];
    const Traced traced = model_.transitions().Trace(record, 1, node.state, PathAt(node.step));
    if (traced.far_step) return false;
    if (*PathAt(node.step - 1) == traced.before) return true;
    node.state = traced.before;
  }
  *PathAt(node.step) = node.state;
  return node.step == floor;
}

Sliced LagLimiter::Join(Node node, int64_t floor, int64_t stale) {
  Traced traced;
  for (int64_t back = 4;; back *= 2) {
    const int64_t first = std::max(floor, std::min(stale, node.step) - back);
    co_await search_.traceback().Trace(node, first, PathAt(first), traced);
    if (first == floor || *PathAt(first - 1) == traced.before) break;
    node = {first - 1, traced.before};
  }
  if (traced.far_step) co_await PrecisionLost(*traced.far_step);
}

Sliced LagLimiter::WatchFarPaths() {
  const double* row = search_.trellis().row();
  const double total = search_.trellis().total().value();
  const int64_t unseen = std::max(settled_end(), std::exchange(watched_end_, search_.end()));
  // Only an outlier closes much of a far path's gap, and that shows in the leader's score.
  if (std::abs(total - std::exchange(watched_total_, total)) > kOutlier) {
    for (StateId state = 0; state < model_.states(); ++state) {
      if (row[state] < -kFarGap) continue;
      std::optional<int64_t> far_step;
      co_await FindFarStep(state, unseen, far_step);
      if (!far_step) continue;
      co_await FindFarStep(state, settled_end(), far_step);
      co_await PrecisionLost(far_step.value_or(unseen));
    }
  }

  const double* far = std::find_if(row, row + model_.states(), [](double score) {
    return score < -kFarGap && score != kImpossible;
  });
  if (far == row + model_.states()) {
    far_since_.reset();
  } else if (!far_since_) {
    co_await FindFarStep(far - row, settled_end(), far_since_);
  }
}

Sliced LagLimiter::FindFarStep(StateId last, int64_t floor, std::optional<int64_t>& far_step) {
  // This borrows the leader's path, which Force then traces afresh.
  path_.items.clear();
  path_first_ = settled_end();
  co_await path_.Grow(search_.end() - floor, pace_);
  Traced traced;
  co_await search_.traceback().Trace({search_.end() - 1, last}, floor, path_.items.data(), traced);
  path_.items.clear();
  far_step = traced.far_step;
}

absl::Status LagLimiter::Explain(const absl::Status& failure) const {
  const bool forced = ReasonOf(failure) == kPrecisionLost && StepOf(failure) < forced_end_;
  return forced && far_since_ ? PrecisionLost(*far_since_) : failure;
}

void LagLimiter::AddTo(StreamCheckpoint& checkpoint) const {
  if (!forcing()) return;
  checkpoint.row.assign(anchor_.data(), anchor_.data() + model_.states());
  checkpoint.far_since = far_since_;
}

}  // namespace viterbi::engine
