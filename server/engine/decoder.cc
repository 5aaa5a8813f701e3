#include "server/engine/decoder.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

namespace viterbi::engine {

Decoder::Decoder(const Model& model, const Input& input, const Options& options, Pace& pace,
                 MemoryMeter* meter)
    : model_(model),
      record_(options.record),
      pace_(pace),
      recurrence_(model, input, options.record, meter),
      trellis_(recurrence_, model.stride(), options.trellis, pace, meter),
      ancestry_(model.transitions(), trellis_, pace, meter),
      output_(meter),
      guess_(meter),
      short_steps_(options.record == Record::kAncestry ? Pace::kSliceNanos / 4 / model.step_nanos()
                                                       : 0),
      short_records_(meter) {}

absl::Status Decoder::RestartAt(int64_t step) {
  restart_step_ = settled_end_ = step;
  tracing_ = false;
  return trellis_.Restart(step);
}

absl::Status Decoder::RestartAfter(Node settled, ExactSum leading_score) {
  VITERBI_RETURN_IF_ERROR(RestartAt(settled.step + 1));
  std::fill_n(trellis_.row(), model_.stride(), kImpossible);
  trellis_.row()[settled.state] = 0;
  trellis_.total() = leading_score;
  last_settled_state_ = settled.state;
  return absl::OkStatus();
}

absl::Status Decoder::RestartFromGuess(int64_t step) {
  VITERBI_RETURN_IF_ERROR(RestartAfter({step - 1, 0}, {}));
  std::fill_n(trellis_.row(), model_.states(), 0);
  return absl::OkStatus();
}

absl::Status Decoder::DecodeShort(int64_t steps, ExactSum& score) {
  const size_t record_bytes = recurrence_.record_bytes();
  VITERBI_RETURN_IF_ERROR(Restart());
  VITERBI_RETURN_IF_ERROR(short_records_.Fit(steps * record_bytes));
  VITERBI_RETURN_IF_ERROR(output_.path.MakeRoom(steps));
  for (int64_t step = 0; step < steps;) {
    Recurrence::Run run{step, steps - step, trellis_.row(), &trellis_.total(),
                        &short_records_[step * record_bytes]};
    VITERBI_RETURN_IF_ERROR(recurrence_.Advance(run));
    step += run.steps;
  }
  StateId last = 0;
  VITERBI_RETURN_IF_ERROR(ChooseLast(last, score));
  std::vector<StateId>& path = output_.path.items;
  path.resize(steps);
  path[0] = model_.transitions().Trace(short_records_.data() + record_bytes, steps - 1, last,
                                       path.data() + 1);
  return NoteMissing({0, steps});
}

absl::Status Decoder::NoteMissing(StepRange steps) {
  Scorer& scorer = recurrence_.scorer();
  if (!scorer.TakeSawMissing()) return absl::OkStatus();
  return scorer.FindMissing(steps, output_.missing);
}

Task Decoder::Consume(int64_t input_end) {
  while (end() < input_end) {
    const int64_t first = end();
    co_await trellis_.Extend(input_end, input_end);
    co_await NoteMissing({first, end()});
    settle_backoff_.Waited(end() - first);
    if (end() < input_end && record_ == Record::kAncestry && trellis_.crowded() &&
        settle_backoff_.ready()) {
      const int64_t settled_before = settled_end_;
      co_await SettleMerged(/*thorough=*/false);
      settle_backoff_.Report(settled_end_ > settled_before, end() - first);
    }
  }
}

Task Decoder::Replay(int64_t input_end) {
  const ExactSum leading_score = trellis_.total();
  while (end() < input_end) co_await trellis_.Extend(input_end, input_end);
  trellis_.total() = leading_score;
}

Task Decoder::SettleMerged(bool thorough) {
  if (unsettled_steps() == 0) co_return;
  std::optional<Node> merge;
  co_await ancestry_.FindMerge(settled_end_, thorough, merge);
  if (merge) co_await SettleUpTo(*merge);
}

Task Decoder::SettleUpTo(Node last) {
  const int64_t steps = last.step + 1 - settled_end_;
  if (steps == 0) co_return;
  tracing_ = true;
  co_await output_.path.Grow(steps, pace_);
  StateId before = 0;
  co_await ancestry_.Trace(last, settled_end_, &output_.path.items.end()[-steps], before);
  tracing_ = false;
  if (settled_end_ == restart_step_) entry_state_ = before;
  settled_end_ = last.step + 1;
  last_settled_state_ = last.state;
  trellis_.DropBefore(settled_end_);
}

Task Decoder::Guess(MeteredVector<StateId>& path) {
  path.items.clear();
  if (unsettled_steps() == 0) co_return;
  co_await path.Grow(unsettled_steps(), pace_);
  const double* row = trellis_.row();
  const StateId leader = std::find(row, row + model_.states(), 0.0) - row;
  StateId before = 0;
  co_await ancestry_.Trace({end() - 1, leader}, settled_end_, path.items.data(), before);
}

Task Decoder::Force(int64_t steps) {
  co_await Guess(guess_);
  co_await output_.forced.MakeRoom(steps);
  co_await output_.path.MakeRoom(steps);
  for (int64_t i = 0; i < steps; ++i) {
    output_.forced.items.push_back(settled_end_ + i);
    output_.path.items.push_back(guess_.items[i]);
  }
  // Redoing the later steps under this constraint, rather than dropping the paths that break it,
  // keeps every state alive that can be. The leader obeys it, so the leading score stands.
  const int64_t input_end = end();
  co_await RestartAfter({settled_end_ + steps - 1, guess_.items[steps - 1]}, trellis_.total());
  co_await Replay(input_end);
}

absl::Status Decoder::ChooseLast(StateId& last, ExactSum& score) const {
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
