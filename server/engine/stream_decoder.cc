#include "server/engine/stream_decoder.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "server/engine/numeric/weight_rows.h"

namespace viterbi::engine {
namespace {

// The input is worth keeping if it is smaller than the records that it lets the trellis evict.
// LagLimiter needs it to make checkpoints.
bool KeepsInput(const Model& model, const StreamOptions& options) {
  return (options.max_lag_steps && options.resumable) ||
         (model.columns() + model.step_columns()) * sizeof(double) <
             model.transitions().traits().record_bytes(Record::kBackPointers);
}

bool IsFrugal(const Model& model) { return model.step_nanos() > 10e3; }

// Kernels rely on a row's scores being on the grid, with the best at 0.
bool IsRowOfScores(const std::vector<double>& row, int states) {
  const auto on_grid = [](double score) { return score < -0x1p21 || OnGrid(score) == score; };
  return std::ssize(row) == states && std::ranges::all_of(row, on_grid) &&
         std::ranges::max(row) == 0;
}

bool IsPlausible(const StreamCheckpoint& checkpoint, const Model& model,
                 const StreamOptions& options) {
  constexpr int64_t kMaxSteps = int64_t{1} << 62;
  const auto& filter = checkpoint.filter;
  const bool has_filter = options.filtered && checkpoint.steps_received > 0;
  return checkpoint.settled_steps >= 0 && checkpoint.settled_steps <= checkpoint.steps_received &&
         checkpoint.steps_received < kMaxSteps &&
         checkpoint.steps_received - checkpoint.settled_steps <=
             options.max_lag_steps.value_or(kMaxSteps) &&
         checkpoint.last_settled_state >= 0 && checkpoint.last_settled_state < model.states() &&
         (checkpoint.row.empty() ||
          (checkpoint.settled_steps > 0 &&
           checkpoint.steps_received - checkpoint.settled_steps == options.max_lag_steps &&
           IsRowOfScores(checkpoint.row, model.states()))) &&
         filter.size() == static_cast<size_t>(has_filter ? model.states() : 0) &&
         std::all_of(filter.begin(), filter.end(),
                     [](double weight) { return weight < 2 && weight != 0; }) &&
         (!has_filter || *std::max_element(filter.begin(), filter.end()) >= 1);
}

}  // namespace

StreamDecoder::StreamDecoder(std::shared_ptr<const Model> model, const StreamOptions& options,
                             MemoryMeter* meter)
    : model_(std::move(model)),
      options_(options),
      keeps_input_(KeepsInput(*model_, options)),
      // Less memory means shorter slices too, since a slice's output waits for its end.
      pace_(Pace::kSliceNanos * std::min(options.trellis_bytes, kTrellisBytes) / kTrellisBytes),
      input_(*model_, meter),
      search_(
          *model_, input_,
          {.trellis = {keeps_input_, options.trellis_bytes, /*streaming=*/true, IsFrugal(*model_)}},
          pace_, meter),
      provisional_(meter) {
  if (options.filtered)
    forward_.emplace(*model_, input_, Forward::Options{.frugal = IsFrugal(*model_)}, pace_, meter);
  if (options.max_lag_steps) {
    lag_limiter_.emplace(*model_, search_, options, pace_, meter);
  }
}

absl::Status StreamDecoder::Resume(const StreamCheckpoint& checkpoint) {
  if (!IsPlausible(checkpoint, *model_, options_)) {
    return WithReason(
        absl::InvalidArgumentError("the checkpoint does not fit this model and these options"),
        "BAD_CHECKPOINT");
  }
  origin_ = checkpoint;
  steps_taken_ = checkpoint.settled_steps;
  input_.Reset(checkpoint.settled_steps);
  return StartOnce();
}

absl::Status StreamDecoder::StartOnce() {
  if (std::exchange(started_, true)) return absl::OkStatus();
  if (forward_) {
    VITERBI_RETURN_IF_ERROR(forward_->Restart({origin_.steps_received, origin_.filter}));
  }
  std::vector<double> row = origin_.row;
  if (row.empty() && origin_.settled_steps > 0) {
    // All survivors passed through the last settled state, so replaying from it brings them back.
    row.resize(origin_.last_settled_state + 1, kImpossible);
    row.back() = 0;
  }
  VITERBI_RETURN_IF_ERROR(
      search_.Restart({origin_.settled_steps, row, ExactSum(origin_.leader_score)}));
  search_.output().last_state = origin_.last_settled_state;
  return lag_limiter_ ? lag_limiter_->Start(origin_) : absl::OkStatus();
}

absl::Status StreamDecoder::Constrain(std::vector<Constraint> constraints) {
  for (const Constraint& constraint : constraints) {
    if (constraint.steps.first >= next_step()) continue;
    return WithReason(absl::InvalidArgumentError(absl::StrFormat(
                          "a constraint names step %d, but the stream is already at step %d; send "
                          "a constraint no later than the chunk that holds its first step",
                          constraint.steps.first, next_step())),
                      "BAD_CONSTRAINT", constraint.steps.first);
  }
  return input_.constraints().Add(std::move(constraints));
}

void StreamDecoder::Push(ObservationView chunk) {
  input_.Push(chunk);
  chunk_is_done_ = false;
  task_ = ConsumeChunk();
}

void StreamDecoder::Close() {
  chunk_is_done_ = false;
  task_ = Finish();
}

absl::StatusOr<bool> StreamDecoder::Advance() {
  const bool ended = task_.Resume();
  const absl::Status& status = task_.status();
  if (status.ok()) return ended;
  return lag_limiter_ ? lag_limiter_->Explain(status) : status;
}

Sliced StreamDecoder::ConsumeChunk() {
  co_await StartOnce();
  co_await input_.constraints().Resolve(input_.end(), pace_);
  if (search_.end() < origin_.steps_received) {
    co_await search_.Replay(std::min(input_.end(), origin_.steps_received));
  }
  if (!catching_up()) {
    Sliced path = FindPath();
    while (!path.Resume()) co_await Pause{true};
    // The steps that came before a failure go out, and so must their rows.
    const int64_t consumed = std::max(steps_reported_, search_.end());
    if (forward_) co_await forward_->Consume(path.status().ok() ? input_.end() : consumed);
    co_await path.status();
  }
  if (options_.provisional) co_await Guess();
  search_.trellis().Trim();
  if (forward_) forward_->trellis().Trim();
  co_await input_.Release(keeps_input_ ? search_.trellis().first_step() : input_.end(), pace_);
  chunk_is_done_ = true;
}

Sliced StreamDecoder::FindPath() {
  if (lag_limiter_) {
    co_await lag_limiter_->Consume(input_.end());
  } else {
    co_await search_.Consume(input_.end());
    co_await search_.Settle();
  }
}

Sliced StreamDecoder::Guess() {
  provisional_.items.clear();
  if (unsettled_steps() == 0) co_return;
  co_await provisional_.Grow(unsettled_steps(), pace_);
  Traced traced;
  const Node leader{search_.end() - 1, LeaderOfRow(search_.trellis().row())};
  co_await search_.traceback().Trace(leader, search_.output().settled_end,
                                     provisional_.items.data(), traced);
  if (traced.far_step) co_await PrecisionLost(*traced.far_step);
}

Sliced StreamDecoder::Finish() {
  co_await StartOnce();
  if (catching_up()) {
    co_await WithReason(
        absl::InvalidArgumentError(absl::StrFormat(
            "the resumed input ended after %d steps, but the checkpoint had received %d; send "
            "every step from step %d on again",
            input_.end(), origin_.steps_received, origin_.settled_steps)),
        "BAD_CHECKPOINT");
  }
  co_await input_.constraints().CheckEnd(input_.end());
  ExactSum score;
  if (input_.end() > 0) {
    StateId last = 0;
    co_await search_.ChooseLast(last, score);
    co_await search_.SettleAll(last);
  }
  log_probability_ = score.value();
}

StreamUpdate StreamDecoder::TakeUpdate() {
  // The search's end may go back while LagLimiter tries a block.
  steps_reported_ = std::max(steps_reported_, search_.end());
  StreamUpdate update;
  update.first_step = steps_taken_;
  update.steps_received = steps_reported_;
  if (search_.output().tracing) return update;
  PathSearch::Output& output = search_.output();
  update.settled = output.path.Take();
  update.forced = output.forced.Take();
  update.missing = output.missing.Take();
  if (forward_) update.filtered = forward_->filtered().Take();
  if (chunk_is_done_) update.provisional = provisional_.Take();
  update.log_probability = log_probability_;
  steps_taken_ += std::ssize(update.settled);
  return update;
}

size_t StreamDecoder::update_bytes() const {
  if (search_.output().tracing) return 0;
  const PathSearch::Output& output = search_.output();
  return output.path.used_bytes() + output.forced.used_bytes() + output.missing.used_bytes() +
         (forward_ ? forward_->filtered().used_bytes() : 0) +
         (chunk_is_done_ ? provisional_.used_bytes() : 0);
}

StreamCheckpoint StreamDecoder::Checkpoint() const {
  if (catching_up() || next_step() == 0) return origin_;
  StreamCheckpoint checkpoint{.settled_steps = search_.output().settled_end,
                              .last_settled_state = search_.output().last_state,
                              .steps_received = search_.end(),
                              .leader_score = search_.trellis().total().parts()};
  if (lag_limiter_) lag_limiter_->AddTo(checkpoint);
  if (forward_) {
    const double* row = forward_->trellis().row();
    checkpoint.filter.assign(row, row + model_->states());
  }
  return checkpoint;
}

}  // namespace viterbi::engine
