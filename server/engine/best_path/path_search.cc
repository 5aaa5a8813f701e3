#include "server/engine/best_path/path_search.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/strings/str_format.h"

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

absl::Status PathSearch::RestartAt(int64_t step) {
  restart_step_ = settled_end_ = step;
  last_forcing_.reset();
  tracing_ = false;
  return trellis_.Restart(step);
}

absl::Status PathSearch::RestartAfter(Node settled, ExactSum leading_score) {
  VITERBI_RETURN_IF_ERROR(RestartAt(settled.step + 1));
  std::fill_n(trellis_.row(), model_.stride(), kImpossible);
  trellis_.row()[settled.state] = 0;
  trellis_.total() = leading_score;
  last_settled_state_ = settled.state;
  return absl::OkStatus();
}

absl::Status PathSearch::RestartFromGuess(int64_t step) {
  VITERBI_RETURN_IF_ERROR(RestartAfter({step - 1, 0}, {}));
  std::fill_n(trellis_.row(), model_.states(), 0);
  return absl::OkStatus();
}

absl::Status PathSearch::DecodeShort(int64_t steps, ExactSum& score) {
  const size_t record_bytes = recurrence_.record_bytes();
  VITERBI_RETURN_IF_ERROR(Restart());
  VITERBI_RETURN_IF_ERROR(short_records_.Fit(steps * record_bytes));
  VITERBI_RETURN_IF_ERROR(output_.path.MakeRoom(steps));
  int64_t step = 0;
  bool comeback = false;
  while (step < steps && !comeback) {
    Recurrence::Run run{step, steps - step, trellis_.row(), &trellis_.total(),
                        &short_records_[step * record_bytes]};
    VITERBI_RETURN_IF_ERROR(recurrence_.Advance(run));
    step += run.steps;
    comeback = run.comeback;
  }
  StateId last = comeback ? Leader() : 0;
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
    // Waiting for the window to grow by a share keeps this work in proportion to the input.
    const bool thorough =
        trellis_.overflowing() && unsettled_steps() >= proven_window_ + proven_window_ / 8;
    if (thorough || settle_backoff_.ready()) {
      const int64_t settled_before = settled_end_;
      co_await SettleMerged(thorough);
      settle_backoff_.Report(settled_end_ > settled_before, end() - first);
    }
  }
}

Sliced PathSearch::Replay(int64_t input_end) {
  const ExactSum leading_score = trellis_.total();
  while (end() < input_end) co_await trellis_.Extend(input_end, input_end);
  trellis_.total() = leading_score;
}

Sliced PathSearch::SettleMerged(bool thorough) {
  if (unsettled_steps() == 0) co_return;
  std::optional<Node> merge;
  co_await traceback_.FindMerge(settled_end_, thorough, merge);
  if (merge) co_await SettleUpTo(*merge);
  proven_window_ = thorough ? unsettled_steps() : std::min(proven_window_, unsettled_steps());
}

Sliced PathSearch::SettleUpTo(Node last) {
  const int64_t steps = last.step + 1 - settled_end_;
  if (steps == 0) co_return;
  tracing_ = true;
  co_await output_.path.Grow(steps, pace_);
  Traced traced;
  co_await traceback_.Trace(last, settled_end_, &output_.path.items.end()[-steps], traced);
  if (traced.far_step) co_await PrecisionLost(*traced.far_step);
  tracing_ = false;
  if (settled_end_ == restart_step_) entry_state_ = traced.before;
  settled_end_ = last.step + 1;
  last_settled_state_ = last.state;
  trellis_.DropBefore(settled_end_);
}

Sliced PathSearch::RefuseComeback() {
  if (record_ == Record::kBackPointers) co_await SettleAll(Leader());
  co_await PrecisionLost(end() - 1);
}

StateId PathSearch::Leader() const {
  const double* row = trellis_.row();
  return std::find(row, row + model_.states(), 0.0) - row;
}

Sliced PathSearch::Guess(MeteredVector<StateId>& path, StateId& before) {
  before = last_settled_state_;
  if (unsettled_steps() == 0) co_return;
  int64_t known = std::ssize(path.items);
  co_await path.Grow(unsettled_steps() - known, pace_);
  Node node{end() - 1, Leader()};
  Traced traced{before};
  for (int64_t back = 4;; back *= 2) {
    known = std::max<int64_t>(known - back, 0);
    co_await traceback_.Trace(node, settled_end_ + known, &path.items[known], traced);
    if (known == 0 || path.items[known - 1] == traced.before) break;
    node = {settled_end_ + known - 1, traced.before};
  }
  if (traced.far_step) co_await PrecisionLost(*traced.far_step);
  if (known == 0) before = traced.before;
}

absl::Status PathSearch::Force(StateId state) {
  VITERBI_RETURN_IF_ERROR(output_.forced.MakeRoom(1));
  VITERBI_RETURN_IF_ERROR(output_.path.MakeRoom(1));
  output_.forced.items.push_back(settled_end_++);
  output_.path.items.push_back(state);
  last_settled_state_ = state;
  last_forcing_ = {end(), trellis_.total()};
  trellis_.DropBefore(settled_end_);
  return absl::OkStatus();
}

Sliced PathSearch::Redo() {
  const int64_t input_end = end();
  const Forcing forcing = *last_forcing_;
  co_await RestartAfter({settled_end_ - 1, last_settled_state_}, forcing.leading_score);
  co_await Replay(forcing.end);
  while (end() < input_end) co_await trellis_.Extend(input_end, input_end);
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
