#include "server/engine/stream_decoder.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "server/engine/decoder.h"
#include "server/engine/filter.h"

namespace viterbi::engine {
namespace {

// The input is worth keeping if it is smaller than the records that it lets the trellis evict.
bool KeepsInput(const Model& model, const StreamOptions& options) {
  return options.max_lag_steps ||
         model.columns() * sizeof(double) < model.transitions().record_bytes(Record::kAncestry);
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
         std::isfinite(checkpoint.leader_score[0] + checkpoint.leader_score[1]) &&
         filter.size() == static_cast<size_t>(has_filter ? model.states() : 0) &&
         std::all_of(filter.begin(), filter.end(),
                     [](double weight) { return weight < 2 && weight != 0; }) &&
         (!has_filter || *std::max_element(filter.begin(), filter.end()) >= 1);
}

template <class T>
std::vector<T> Take(std::vector<T>& vector, Reservation& reservation) {
  reservation.ShrinkTo(0);
  return std::exchange(vector, {});
}

}  // namespace

class StreamDecoder::Passes {
 public:
  Passes(std::shared_ptr<const Model> model, const StreamOptions& options, MemoryMeter* meter)
      : model_(std::move(model)),
        options_(options),
        keeps_input_(KeepsInput(*model_, options)),
        input_(model_->columns(), meter),
        decoder_(*model_, input_, {Record::kAncestry, keeps_input_, options.max_lag_steps}, pace_,
                 meter),
        provisional_reservation_(meter) {
    if (options.filtered) filter_ = std::make_unique<Filter>(*model_, input_, pace_, meter);
  }

 private:
  friend class StreamDecoder;

  absl::Status StartOnce() {
    if (std::exchange(started_, true)) return absl::OkStatus();
    const int64_t settled = origin_.settled_steps;
    if (filter_) VITERBI_RETURN_IF_ERROR(filter_->Restart(origin_.steps_received, origin_.filter));
    if (settled == 0) return decoder_.Restart();
    VITERBI_RETURN_IF_ERROR(decoder_.RestartAfter({settled - 1, origin_.last_settled_state}));
    decoder_.trellis().total() = ExactSum(origin_.leader_score);
    return absl::OkStatus();
  }

  // Whether a resumed stream has yet to get back to where it broke.
  bool catching_up() const { return input_.end() < origin_.steps_received; }

  Task ConsumeChunk() {
    co_await StartOnce();
    // All survivors passed through the last settled state, so replaying from it brings them back.
    if (decoder_.end() < origin_.steps_received) {
      co_await decoder_.Replay(std::min(input_.end(), origin_.steps_received));
      decoder_.trellis().total() = ExactSum(origin_.leader_score);
    }
    if (!catching_up()) {
      co_await decoder_.Consume(input_.end());
      if (filter_) co_await filter_->Consume(input_.end(), &filtered_, /*keep_records=*/false);
      co_await decoder_.Settle();
    }
    if (options_.provisional) co_await decoder_.Guess(provisional_, provisional_reservation_);
    decoder_.trellis().Trim();
    co_await input_.Release(keeps_input_ ? decoder_.first_needed_step() : input_.end(), pace_);
    guess_is_ready_ = true;
  }

  Task Finish() {
    co_await StartOnce();
    if (catching_up()) {
      co_await WithReason(
          absl::InvalidArgumentError(absl::StrFormat(
              "the resumed input ended after %d steps, but the checkpoint had received %d; send "
              "every step from step %d on again",
              input_.end(), origin_.steps_received, origin_.settled_steps)),
          "BAD_CHECKPOINT");
    }
    co_await CheckConstraintsEnd(input_.constraints().end(), input_.end());
    ExactSum score;
    if (input_.end() > 0) {
      StateId last = 0;
      co_await decoder_.ChooseLast(last, score);
      co_await decoder_.SettleAll(last);
    }
    log_probability_ = score.value();
  }

  bool any_forced() const { return origin_.any_forced || decoder_.any_forced(); }

  std::shared_ptr<const Model> model_;
  StreamOptions options_;
  bool keeps_input_;
  // Where the stream began; all zeros unless it was resumed.
  StreamCheckpoint origin_;
  bool started_ = false;
  Pace pace_;
  Input input_;
  Decoder decoder_;
  std::unique_ptr<Filter> filter_;

  int64_t taken_steps_ = 0;
  std::vector<double> filtered_;
  std::vector<StateId> provisional_;
  Reservation provisional_reservation_;
  bool guess_is_ready_ = false;
  std::optional<double> log_probability_;
  Task task_;
};

StreamDecoder::StreamDecoder(std::shared_ptr<const Model> model, const StreamOptions& options,
                             MemoryMeter* meter)
    : passes_(std::make_unique<Passes>(std::move(model), options, meter)) {}

StreamDecoder::~StreamDecoder() = default;

absl::Status StreamDecoder::Resume(const StreamCheckpoint& checkpoint) {
  if (!IsPlausible(checkpoint, *passes_->model_, passes_->options_)) {
    return WithReason(
        absl::InvalidArgumentError("the checkpoint does not fit this model and these options"),
        "BAD_CHECKPOINT");
  }
  passes_->origin_ = checkpoint;
  passes_->taken_steps_ = checkpoint.settled_steps;
  passes_->input_.Reset(checkpoint.settled_steps);
  return passes_->StartOnce();
}

absl::Status StreamDecoder::Constrain(std::span<const Constraint> constraints) {
  for (const Constraint& constraint : constraints) {
    if (constraint.steps.first >= next_step()) continue;
    return WithReason(absl::InvalidArgumentError(absl::StrFormat(
                          "a constraint names step %d, but the stream is already at step %d; send "
                          "a constraint no later than the chunk that holds its first step",
                          constraint.steps.first, next_step())),
                      "BAD_CONSTRAINT", constraint.steps.first);
  }
  return passes_->input_.constraints().Add(constraints);
}

void StreamDecoder::Push(ObservationView chunk) {
  passes_->input_.Push(chunk);
  passes_->guess_is_ready_ = false;
  passes_->task_ = passes_->ConsumeChunk();
}

void StreamDecoder::Close() {
  passes_->guess_is_ready_ = false;
  passes_->task_ = passes_->Finish();
}

absl::StatusOr<bool> StreamDecoder::Advance() {
  const bool ended = passes_->task_.Resume();
  const absl::Status& status = passes_->task_.status();
  if (status.ok()) return ended;
  if (!absl::IsFailedPrecondition(status) || !passes_->any_forced()) return status;
  return WithReason(absl::FailedPreconditionError(absl::StrCat(
                        status.message(),
                        ". Earlier steps were forced by max_lag; a larger one may find a path")),
                    "NO_PATH_AFTER_MAX_LAG", StepOf(status));
}

StreamUpdate StreamDecoder::TakeUpdate() {
  Passes& passes = *passes_;
  StreamUpdate update;
  update.first_step = passes.taken_steps_;
  update.steps_received = passes.decoder_.end();
  if (passes.decoder_.tracing()) return update;
  Decoder::Output& output = passes.decoder_.output();
  update.settled = Take(output.path, output.path_reservation);
  update.forced = Take(output.forced, output.forced_reservation);
  update.missing = Take(output.missing, output.missing_reservation);
  if (passes.filter_) update.filtered = Take(passes.filtered_, passes.filter_->reservation());
  if (passes.guess_is_ready_) {
    update.provisional = Take(passes.provisional_, passes.provisional_reservation_);
  }
  update.log_probability = passes.log_probability_;
  passes.taken_steps_ += update.settled.size();
  return update;
}

size_t StreamDecoder::update_bytes() const {
  const Passes& passes = *passes_;
  if (passes.decoder_.tracing()) return 0;
  const Decoder::Output& output = passes.decoder_.output();
  const auto bytes = [](const auto& vector) { return std::span(vector).size_bytes(); };
  return bytes(output.path) + bytes(output.forced) + bytes(output.missing) +
         bytes(passes.filtered_) + (passes.guess_is_ready_ ? bytes(passes.provisional_) : 0);
}

StreamCheckpoint StreamDecoder::Checkpoint() const {
  const Passes& passes = *passes_;
  if (passes.catching_up() || next_step() == 0) return passes.origin_;
  const Decoder& decoder = passes.decoder_;
  StreamCheckpoint checkpoint{decoder.settled_end(), decoder.last_settled_state(),
                              decoder.end(),         decoder.trellis().total().parts(),
                              passes.any_forced(),   {}};
  if (passes.filter_) {
    const double* row = passes.filter_->trellis().row();
    checkpoint.filter.assign(row, row + passes.model_->states());
  }
  return checkpoint;
}

int64_t StreamDecoder::next_step() const { return passes_->input_.end(); }

int64_t StreamDecoder::unsettled_steps() const {
  return passes_->decoder_.end() - passes_->decoder_.settled_end();
}

}  // namespace viterbi::engine
