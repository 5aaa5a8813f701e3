#include "client/cpp/stream_driver.h"

#include <algorithm>
#include <utility>

#include "viterbi/client/errors.h"

namespace viterbi::client {
namespace {

constexpr size_t kMaxUnreadBytes = 8 << 20;

size_t MemoryOf(const Update& update) { return sizeof(update) + update.ByteSizeLong(); }

}  // namespace

Stream::Driver::Driver(std::shared_ptr<const Connection> connection, v1::StreamConfig config,
                       Deadline deadline)
    : connection_(std::move(connection)), deadline_(deadline), log_(std::move(config)) {
  StartCall();
  StartOperations();
}

Stream::Driver::~Driver() {
  Cancel();
  Drain(queue_);
}

absl::Status Stream::Driver::Send(v1::Chunk chunk) {
  std::unique_lock lock(mutex_);
  if (closed_) return absl::FailedPreconditionError("the stream's input is already closed");
  if (outcome_) return *outcome_;
  log_.Append(std::move(chunk));
  StartOperations();
  PollUntil(lock, [&] {
    return outcome_ ||
           (call_ && !call_->write.pending && !call_->write_failed && !log_.HasUnwritten());
  });
  return outcome_.value_or(absl::OkStatus());
}

void Stream::Driver::Close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  StartOperations();
}

absl::StatusOr<std::optional<Update>> Stream::Driver::Receive() {
  std::unique_lock lock(mutex_);
  PollUntil(lock, [&] { return outcome_ || !unread_.empty(); });
  if (unread_.empty()) {
    if (outcome_ && !outcome_->ok()) return *outcome_;
    return std::nullopt;
  }
  Update update = std::move(unread_.front());
  unread_.pop_front();
  unread_bytes_ -= MemoryOf(update);
  StartOperations();
  return update;
}

void Stream::Driver::Cancel() {
  const std::lock_guard lock(mutex_);
  unread_.clear();
  if (outcome_ && !outcome_->ok()) return;
  End(absl::CancelledError("the stream was cancelled"));
}

template <typename Predicate>
void Stream::Driver::PollUntil(std::unique_lock<std::mutex>& lock, Predicate done) {
  while (!done()) {
    if (polling_) {
      changed_.wait(lock);
      continue;
    }
    polling_ = true;
    lock.unlock();
    void* tag = nullptr;
    bool ok = false;
    queue_.Next(&tag, &ok);
    lock.lock();
    polling_ = false;
    Handle(*static_cast<Operation*>(tag), ok);
    changed_.notify_all();
  }
}

void Stream::Driver::Handle(Operation& operation, bool ok) {
  operation.pending = false;
  if (outcome_) return;
  if (&operation == &retry_) {
    StartCall();
  } else if (&operation == &call_->write) {
    call_->write_failed = !ok;
    ever_connected_ |= ok;
  } else if (&operation == &call_->read && ok) {
    AcceptReply();
  } else if (&operation == &call_->read) {
    call_->read_ended = true;
    call_->rpc->Finish(&call_->status, call_->finish.Begin());
  }
  if (call_->read_ended && !call_->finish.pending && !call_->write.pending) ResumeOrFail();
  StartOperations();
}

void Stream::Driver::StartCall() {
  call_ = std::make_unique<Call>();
  connection_->Prepare(call_->context, deadline_);
  call_->rpc = connection_->stub().PrepareCall(&call_->context, kStreamingDecodeMethod, &queue_);
  call_->rpc->StartCall(call_->write.Begin());
}

void Stream::Driver::StartOperations() {
  if (outcome_ || !call_ || call_->read_ended) return;
  Call& call = *call_;
  // After a failed write only reading on to the end brings the call's status.
  if (!call.read.pending && (unread_bytes_ < kMaxUnreadBytes || call.write_failed)) {
    call.rpc->Read(&call.reply, call.read.Begin());
  }
  if (call.write.pending || call.write_failed || call.input_closed) return;
  if (log_.HasUnwritten()) {
    grpc::ByteBuffer bytes;
    if (absl::Status status = Serialize(log_.TakeUnwritten(), bytes); !status.ok()) {
      return End(std::move(status));
    }
    call.rpc->Write(bytes, call.write.Begin());
  } else if (closed_) {
    call.input_closed = true;
    call.rpc->WritesDone(call.write.Begin());
  }
}

void Stream::Driver::AcceptReply() {
  v1::StreamingDecodeResponse reply;
  if (absl::Status status = Parse(call_->reply, reply); !status.ok()) return End(std::move(status));
  absl::StatusOr<std::optional<Update>> accepted = log_.Accept(std::move(reply));
  if (!accepted.ok()) return End(accepted.status());
  std::optional<Update>& update = *accepted;
  if (!update) return;
  failures_ = 0;
  complete_ = update->has_log_probability();
  unread_bytes_ += MemoryOf(*update);
  unread_.push_back(std::move(*update));
}

void Stream::Driver::ResumeOrFail() {
  absl::Status status = connection_->Explain(call_->status);
  const Deadline start_time = call_->start_time;
  call_.reset();
  if (complete_) return End(absl::OkStatus());
  if (status.ok()) return End(absl::DataLossError("the server ended the stream without a score"));
  const v1::Error error = ErrorOf(status);
  // Only a caller who is waiting on the stream gets here, so it is quiet but not abandoned.
  const bool idle = error.reason() == "IDLE_TIMEOUT";
  if (!log_.resumable() || !(error.retryable() || idle)) return End(std::move(status));

  // A quiet feed makes no progress, yet a call that lasted this long was a healthy one.
  if (idle || Deadline::clock::now() - start_time > 2 * kConnectTimeout) failures_ = 0;
  if (++failures_ == 1) give_up_time_ = DeadlineAfter(connection_->options().resume_timeout);
  const Deadline retry_time = Connection::RetryTime(failures_);
  // A wrong address should be reported at once, not after resume_timeout.
  const bool hopeless = !ever_connected_ && failures_ >= connection_->options().max_attempts;
  if (hopeless || retry_time >= std::min(give_up_time_, deadline_)) return End(std::move(status));
  log_.Rewind();
  retry_alarm_.Set(&queue_, retry_time, retry_.Begin());
}

void Stream::Driver::End(absl::Status outcome) {
  outcome_ = std::move(outcome);
  if (call_) call_->context.TryCancel();
  if (retry_.pending) retry_alarm_.Cancel();
  changed_.notify_all();
}

Stream::Stream(std::unique_ptr<Driver> driver) : driver_(std::move(driver)) {}
Stream::Stream(Stream&&) noexcept = default;
Stream& Stream::operator=(Stream&&) noexcept = default;
Stream::~Stream() = default;

absl::Status Stream::Send(v1::Chunk chunk) { return driver_->Send(std::move(chunk)); }

absl::Status Stream::Send(v1::Observations observations) {
  v1::Chunk chunk;
  *chunk.mutable_observations() = std::move(observations);
  return Send(std::move(chunk));
}

void Stream::Close() { driver_->Close(); }
absl::StatusOr<std::optional<Update>> Stream::Receive() { return driver_->Receive(); }
void Stream::Cancel() { driver_->Cancel(); }

}  // namespace viterbi::client
