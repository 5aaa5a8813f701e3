#include "server/engine/decoder.h"

#include <algorithm>

namespace viterbi::engine {

Decoder::Decoder(const Model& model, const Input& input, const Options& options, Pace& pace,
                 MemoryMeter* meter)
    : model_(model),
      options_(options),
      pace_(pace),
      recurrence_(model, input, options.record, meter),
      trellis_(recurrence_, model.stride(), options.input_is_kept, pace, meter),
      ancestry_(model.transitions(), trellis_, pace, meter),
      output_(meter),
      guess_reservation_(meter),
      short_steps_(options.record == Record::kAncestry ? Pace::kSliceNanos / 4 / model.step_nanos()
                                                       : 0),
      short_records_(meter) {}

absl::Status Decoder::RestartAt(int64_t step) {
  restart_step_ = settled_end_ = step;
  tracing_ = false;
  return trellis_.Restart(step);
}

absl::Status Decoder::Restart() { return RestartAt(0); }

absl::Status Decoder::RestartAfter(Node settled) {
  VITERBI_RETURN_IF_ERROR(RestartAt(settled.step + 1));
  std::fill_n(trellis_.row(), model_.stride(), kImpossible);
  trellis_.row()[settled.state] = 0;
  last_settled_state_ = settled.state;
  return absl::OkStatus();
}

absl::Status Decoder::RestartFromGuess(int64_t step) {
  VITERBI_RETURN_IF_ERROR(RestartAfter({step - 1, 0}));
  std::fill_n(trellis_.row(), model_.states(), 0);
  return absl::OkStatus();
}

absl::Status Decoder::RestartFromRow() { return RestartAt(end()); }

absl::Status Decoder::DecodeShort(int64_t steps, ExactSum& score) {
  const size_t record_bytes = recurrence_.record_bytes();
  VITERBI_RETURN_IF_ERROR(Restart());
  VITERBI_RETURN_IF_ERROR(short_records_.Fit(steps * record_bytes));
  VITERBI_RETURN_IF_ERROR(output_.path_reservation.Reserve(output_.path, steps));
  for (int64_t step = 0; step < steps;) {
    Recurrence::Run run{step, steps - step, trellis_.row(), &trellis_.total(),
                        &short_records_[step * record_bytes]};
    VITERBI_RETURN_IF_ERROR(recurrence_.Advance(run));
    step += run.steps;
  }
  StateId last = 0;
  VITERBI_RETURN_IF_ERROR(ChooseLast(last, score));
  output_.path.resize(steps);
  output_.path[0] = model_.transitions().Trace(short_records_.data() + record_bytes, steps - 1,
                                               last, output_.path.data() + 1);
  return NoteMissing({0, steps});
}

absl::Status Decoder::NoteMissing(StepRange steps) {
  Scorer& scorer = recurrence_.scorer();
  if (!scorer.TakeSawMissing()) return absl::OkStatus();
  return scorer.FindMissing(steps, output_.missing, output_.missing_reservation);
}

Task Decoder::Consume(int64_t input_end) {
  const std::optional<int64_t> max_lag = options_.max_lag_steps;
  while (end() < input_end) {
    const int64_t first = end();
    const bool lag_binds = max_lag && input_end - settled_end_ > *max_lag;
    const int64_t stop = lag_binds ? settled_end_ + *max_lag + 1 : input_end;
    co_await trellis_.Extend(stop, stop);
    co_await NoteMissing({first, end()});
    settle_backoff_.Waited(end() - first);
    if (lag_binds && end() == stop) {
      co_await EnforceMaxLag();
    } else if (end() < input_end && options_.record == Record::kAncestry && trellis_.crowded() &&
               settle_backoff_.ready()) {
      const int64_t settled_before = settled_end_;
      co_await SettleMerged(/*thorough=*/false);
      settle_backoff_.Report(settled_end_ > settled_before, end() - first);
    }
  }
}

Task Decoder::Replay(int64_t input_end) {
  while (end() < input_end) co_await trellis_.Extend(input_end, input_end);
}

Task Decoder::SettleMerged(bool thorough) {
  if (settled_end_ == end()) co_return;
  std::optional<Node> merge;
  co_await ancestry_.FindMerge(settled_end_, thorough, merge);
  if (merge) co_await SettleUpTo(*merge);
}

Task Decoder::SettleUpTo(Node last) {
  const int64_t steps = last.step + 1 - settled_end_;
  if (steps == 0) co_return;
  std::vector<StateId>& path = output_.path;
  const size_t size = path.size();
  tracing_ = true;
  co_await GrowInSlices(path, size + steps, output_.path_reservation, pace_);
  StateId before = 0;
  co_await ancestry_.Trace(last, settled_end_, &path[size], before);
  tracing_ = false;
  if (settled_end_ == restart_step_) entry_state_ = before;
  settled_end_ = last.step + 1;
  last_settled_state_ = last.state;
  trellis_.DropBefore(settled_end_);
}

Task Decoder::Guess(std::vector<StateId>& path, Reservation& reservation) {
  path.clear();
  if (settled_end_ == end()) co_return;
  co_await GrowInSlices(path, end() - settled_end_, reservation, pace_);
  StateId before = 0;
  co_await ancestry_.Trace({end() - 1, Leader()}, settled_end_, path.data(), before);
}

// Called when the oldest unsettled step has just become max_lag_steps old.
Task Decoder::EnforceMaxLag() {
  const int64_t step = settled_end_;
  co_await Settle();
  if (settled_end_ > step) co_return;

  co_await Guess(guess_, guess_reservation_);
  co_await output_.forced_reservation.Reserve(output_.forced, output_.forced.size() + 1);
  co_await output_.path_reservation.Reserve(output_.path, output_.path.size() + 1);
  output_.forced.push_back(step);
  output_.path.push_back(guess_[0]);
  any_forced_ = true;
  // Redoing the later steps under this constraint, rather than dropping the paths that break it,
  // keeps every state alive that can be. The leader obeys it, so the leading score stands.
  const int64_t input_end = end();
  const ExactSum leading_score = trellis_.total();
  co_await RestartAfter({step, guess_[0]});
  co_await Replay(input_end);
  trellis_.total() = leading_score;
}

StateId Decoder::Leader() const {
  const double* row = trellis_.row();
  return std::find(row, row + model_.states(), 0.0) - row;
}

absl::Status Decoder::ChooseLast(StateId& last, ExactSum& score) const {
  double best = kImpossible;
  for (StateId state = 0; state < model_.states(); ++state) {
    const double ending = trellis_.row()[state] + model_.log_final()[state];
    last = ending > best ? state : last;
    best = std::max(best, ending);
  }
  if (best == kImpossible) {
    return WithReason(absl::FailedPreconditionError(
                          "no path is possible: some reach the last step, but the model's `final` "
                          "excludes every state in which they end"),
                      "NO_FINAL_STATE");
  }
  score = trellis_.total();
  score.Add(best);
  return absl::OkStatus();
}

}  // namespace viterbi::engine
