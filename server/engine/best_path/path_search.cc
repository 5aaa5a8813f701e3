#include "server/engine/best_path/path_search.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <vector>

#include "absl/strings/str_format.h"
#include "server/engine/numeric/weight_rows.h"

namespace viterbi::engine {

absl::Status PrecisionLost(int64_t step, size_t rank) {
  return WithReason(
      absl::InvalidArgumentError(absl::StrFormat(
          "at step %d, %s falls more than 2^40 (1.1e12) in log probability behind another, and "
          "float64 then cannot tell its later states apart; %sif that step's observation stands "
          "for no reading, send it as missing",
          step, rank == 0 ? "the best path" : absl::StrFormat("path %d of n_best", rank + 1),
          rank == 0 ? "" : absl::StrFormat("set n_best to %d, or ", rank))),
      kPrecisionLost, step);
}

PathSearch::PathSearch(const Model& model, const Input& input, const Options& options, Pace& pace,
                       MemoryMeter* meter)
    : model_(model),
      record_(options.record),
      pace_(pace),
      recurrence_(model, input, options.record, meter),
      trellis_(recurrence_, model.stride(), options.trellis, pace, meter),
      traceback_(model.transitions(), trellis_, pace, meter),
      output_(meter),
      short_steps_(
          options.record == Record::kBackPointers ? Pace::kSliceNanos / 4 / model.step_nanos() : 0),
      short_records_(meter) {}

absl::Status PathSearch::Restart(const StartRow& start) {
  restart_step_ = output_.settled_end = start.step;
  output_.tracing = false;
  return trellis_.Restart(start);
}

absl::Status PathSearch::DecodeShort(int64_t steps, ExactSum& score) {
  const size_t record_bytes = recurrence_.record_bytes();
  VITERBI_RETURN_IF_ERROR(Restart());
  VITERBI_RETURN_IF_ERROR(short_records_.Fit(steps * record_bytes));
  VITERBI_RETURN_IF_ERROR(output_.path.MakeRoom(steps));
  int64_t step = 0;
  bool comeback = false;
  while (step < steps && !comeback) {
    Recurrence::Run run{step,
                        step < trellis_.first_move(),
                        steps - step,
                        trellis_.row(),
                        &trellis_.total(),
                        &short_records_[step * record_bytes]};
    VITERBI_RETURN_IF_ERROR(recurrence_.Advance(run));
    step += run.steps;
    comeback = run.comeback;
  }
  StateId last = comeback ? LeaderOfRow(trellis_.row()) : 0;
  if (!comeback) VITERBI_RETURN_IF_ERROR(ChooseLast(last, score));
  std::vector<StateId>& path = output_.path.items;
  path.resize(steps);
  const Traced traced = model_.transitions().Trace(short_records_.data() + record_bytes, step - 1,
                                                   last, path.data() + 1);
  if (traced.far_step) return PrecisionLost(1 + *traced.far_step);
  if (trellis_.row()[last] < -kFarGap) return PrecisionLost(step - 1);
  path[0] = traced.before;
  return NoteMissing({0, steps});
}

absl::Status PathSearch::NoteMissing(StepRange steps) {
  Scorer& scorer = recurrence_.scorer();
  if (!scorer.TakeSawMissing()) return absl::OkStatus();
  return scorer.FindMissing(steps, output_.missing);
}

Sliced PathSearch::Consume(int64_t input_end) {
  while (end() < input_end) {
    const int64_t first = end();
    co_await trellis_.Extend(input_end, input_end);
    if (trellis_.comeback()) co_await RefuseComeback();
    co_await NoteMissing({first, end()});
    settle_backoff_.Waited(end() - first);
    if (end() == input_end || record_ != Record::kBackPointers || !trellis_.crowded()) continue;
    // A thorough try may walk the whole window, so the next waits until that has grown by an
    // eighth.
    const bool thorough =
        trellis_.overflowing() && unsettled_steps() >= proven_window_ + proven_window_ / 8;
    if (thorough || settle_backoff_.ready()) {
      const int64_t settled_before = output_.settled_end;
      co_await Settle(thorough ? Effort::kThorough : Effort::kQuick);
      settle_backoff_.Report(output_.settled_end > settled_before, end() - first);
    }
  }
}

Sliced PathSearch::ConsumeWhileApart(int64_t input_end, StateId* leaders, double* row) {
  std::copy_n(trellis_.row(), model_.stride(), row);
  const StartRow start{end(), {row, row + model_.stride()}, trellis_.total()};
  // Consume will meet any failure again, once the steps before it are out.
  Sliced extend = trellis_.Extend(input_end, input_end, leaders);
  while (!extend.Resume()) co_await Pause{true};
  if (extend.status().ok() && !trellis_.comeback()) {
    std::optional<Node> merge;
    co_await traceback_.FindMerge(output_.settled_end, Effort::kLikelyApart, merge);
    if (!merge) {
      co_await NoteMissing({start.step, end()});
      co_return;
    }
  }
  trellis_.Rewind(start);
}

Sliced PathSearch::Replay(int64_t input_end) {
  const ExactSum leading_score = trellis_.total();
  while (end() < input_end) co_await trellis_.Extend(input_end, input_end);
  trellis_.total() = leading_score;
}

Sliced PathSearch::Settle(Effort effort) {
  if (unsettled_steps() == 0) co_return;
  std::optional<Node> merge;
  co_await traceback_.FindMerge(output_.settled_end, effort, merge);
  if (merge) co_await SettleUpTo(*merge);
  proven_window_ =
      effort == Effort::kQuick ? std::min(proven_window_, unsettled_steps()) : unsettled_steps();
}

Sliced PathSearch::SettleUpTo(Node last) {
  const int64_t first = output_.settled_end, steps = last.step + 1 - first;
  if (steps == 0) co_return;
  output_.tracing = true;
  co_await output_.path.Grow(steps, pace_);
  Traced traced;
  co_await traceback_.Trace(last, first, &output_.path.items.end()[-steps], traced);
  if (traced.far_step) co_await PrecisionLost(*traced.far_step);
  output_.tracing = false;
  if (first == restart_step_) output_.entry_state = traced.before;
  output_.settled_end = last.step + 1;
  output_.last_state = last.state;
  trellis_.DropBefore(output_.settled_end);
}

Sliced PathSearch::RefuseComeback() {
  if (record_ == Record::kBackPointers) co_await SettleAll(LeaderOfRow(trellis_.row()));
  co_await PrecisionLost(end() - 1);
}

absl::Status PathSearch::Force(std::span<const StateId> states) {
  VITERBI_RETURN_IF_ERROR(output_.forced.MakeRoom(states.size()));
  VITERBI_RETURN_IF_ERROR(output_.path.MakeRoom(states.size()));
  std::vector<int64_t>& forced = output_.forced.items;
  forced.resize(forced.size() + states.size());
  std::iota(forced.end() - std::ssize(states), forced.end(), output_.settled_end);
  output_.path.items.insert(output_.path.items.end(), states.begin(), states.end());
  output_.settled_end += std::ssize(states);
  output_.last_state = states.back();
  trellis_.DropBefore(output_.settled_end);
  return absl::OkStatus();
}

absl::Status PathSearch::ChooseLast(StateId& last, ExactSum& score) const {
  const Model::Ending best = model_.BestEnding(trellis_.row());
  if (best.log_weight == kImpossible) {
    return WithReason(absl::FailedPreconditionError(
                          "no path is possible: some reach the last step, but the model's `final` "
                          "excludes every state in which they end"),
                      "NO_FINAL_STATE");
  }
  last = best.state;
  score = trellis_.total();
  score.Add(best.log_weight);
  if (std::isfinite(score.value())) return absl::OkStatus();
  return WithReason(absl::InvalidArgumentError(
                        "the observations are so far from the model that their log probability is "
                        "below -1.8e308, which float64 cannot hold; check their units"),
                    "BAD_OBSERVATION");
}

}  // namespace viterbi::engine
