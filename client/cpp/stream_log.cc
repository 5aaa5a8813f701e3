#include "client/cpp/stream_log.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "viterbi/client/arrays.h"

namespace viterbi::client {
namespace {

using google::protobuf::RepeatedPtrField;

void AppendRows(const v1::Array& rows, v1::Array& array) {
  if (array.values().empty() && array.packed().empty()) {
    array = rows;
    return;
  }
  if (!array.shape().empty() && !rows.shape().empty()) {
    array.set_shape(0, array.shape(0) + rows.shape(0));
  }
  array.mutable_values()->MergeFrom(rows.values());
  array.mutable_packed()->append(rows.packed());
}

bool Continues(const v1::StepRange& before, const v1::StepRange& after) {
  return before.end_step() == after.first_step();
}

bool Continues(const v1::Run& before, const v1::Run& after) {
  return before.end_step() == after.first_step() && before.label() == after.label();
}

// Mends a range that the end of a reply cut in two.
template <typename Range>
void AppendRanges(const RepeatedPtrField<Range>& more, RepeatedPtrField<Range>& ranges) {
  auto next = more.begin();
  if (!ranges.empty() && !more.empty() && Continues(*ranges.rbegin(), *next)) {
    ranges.rbegin()->set_end_step(next++->end_step());
  }
  ranges.Add(next, more.end());
}

void AppendPath(const v1::Path& more, v1::Path& path) {
  path.mutable_states()->MergeFrom(more.states());
  path.mutable_names()->MergeFrom(more.names());
  if (more.has_packed()) AppendRows(more.packed(), *path.mutable_packed());
  AppendRanges(more.runs(), *path.mutable_runs());
}

void Join(const v1::StreamingDecodeResponse& reply, Update& update) {
  if (StepCount(update.path()) == 0) update.set_first_step(reply.first_step());
  if (reply.has_path()) AppendPath(reply.path(), *update.mutable_path());
  if (reply.has_provisional()) AppendPath(reply.provisional(), *update.mutable_provisional());
  if (reply.has_filtered()) AppendRows(reply.filtered(), *update.mutable_filtered());
  update.mutable_forced()->MergeFrom(reply.forced());
  AppendRanges(reply.missing(), *update.mutable_missing());
  update.set_steps_received(reply.steps_received());
  update.set_end_of_chunk(reply.end_of_chunk());
  if (reply.has_log_probability()) update.set_log_probability(reply.log_probability());
  if (reply.has_resume_point()) *update.mutable_resume_point() = reply.resume_point();
}

// Keeps only what the constraints say about `step` and later ones.
void ClipConstraints(int64_t step, RepeatedPtrField<v1::Constraint>& constraints) {
  RepeatedPtrField<v1::Constraint> kept;
  for (v1::Constraint& constraint : constraints) {
    if (constraint.first_step() < step) {
      if (constraint.end_step() <= step) continue;
      constraint.set_first_step(step);
    }
    kept.Add(std::move(constraint));
  }
  constraints.Swap(&kept);
}

}  // namespace

StreamLog::StreamLog(v1::StreamConfig config) : steps_appended_(config.resume_from().step()) {
  *config_.mutable_config() = std::move(config);
}

void StreamLog::Append(v1::Chunk chunk) {
  Entry& entry = entries_.emplace_back();
  entry.first_step = steps_appended_;
  steps_appended_ += StepCount(chunk.observations());
  entry.end_step = steps_appended_;
  *entry.request.mutable_chunk() = std::move(chunk);
}

const v1::StreamingDecodeRequest& StreamLog::TakeUnwritten() {
  return std::exchange(config_written_, true) ? entries_[written_++].request : config_;
}

absl::StatusOr<std::optional<Update>> StreamLog::Accept(v1::StreamingDecodeResponse reply) {
  if (partial_) {
    Join(reply, *partial_);
  } else {
    partial_ = std::move(reply);
  }
  if (!partial_->end_of_chunk()) return std::nullopt;
  if (!partial_->has_log_probability()) {
    if (replied_ == written_) return absl::InternalError("the server answered an unsent chunk");
    if (++replied_ <= answered_) {
      partial_->clear_provisional();
      return std::nullopt;
    }
  }
  Update update = std::move(*partial_);
  partial_.reset();

  if (const int64_t steps = StepCount(update.path()); steps > 0) {
    if (const int64_t due = steps_settled_.value_or(update.first_step());
        update.first_step() != due) {
      return absl::DataLossError(absl::StrFormat("the server sent step %d where step %d was due",
                                                 update.first_step(), due));
    }
    steps_settled_ = update.first_step() + steps;
  }
  if (std::exchange(model_named_, true)) {
    update.clear_model();
    update.clear_version();
    update.clear_digest();
  } else {
    // A resumed call must not pick up a version that was registered in the meantime.
    config_.mutable_config()->set_digest(update.digest());
  }
  Answered(update);
  return update;
}

void StreamLog::Answered(const Update& update) {
  answered_ = replied_;
  v1::StreamConfig& config = *config_.mutable_config();
  if (update.has_resume_point()) *config.mutable_resume_from() = update.resume_point();
  const int64_t needed_from = resumable() ? config.resume_from().step() : steps_appended_;
  for (; answered_ > 0 && entries_.front().end_step <= needed_from; entries_.pop_front()) {
    // A chunk's constraints may reach past the chunk.
    config.mutable_constraints()->MergeFrom(entries_.front().request.chunk().constraints());
    --answered_;
    --replied_;
    --written_;
  }
  if (config.constraints_size() > prune_at_) {
    ClipConstraints(needed_from, *config.mutable_constraints());
    prune_at_ = 2 * config.constraints_size();
  }
}

void StreamLog::Rewind() {
  config_written_ = false;
  written_ = 0;
  replied_ = 0;
  partial_.reset();
  if (!config_.config().has_resume_from()) return;
  const int64_t step = config_.config().resume_from().step();
  ClipConstraints(step, *config_.mutable_config()->mutable_constraints());
  if (entries_.empty() || entries_.front().first_step >= step) return;
  Entry& entry = entries_.front();
  v1::Chunk& chunk = *entry.request.mutable_chunk();
  *chunk.mutable_observations() =
      Slice(chunk.observations(), step - entry.first_step, entry.end_step - entry.first_step);
  ClipConstraints(step, *chunk.mutable_constraints());
  entry.first_step = step;
}

}  // namespace viterbi::client
