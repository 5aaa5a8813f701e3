#include "server/service/call.h"

#include <utility>

#include "server/base/sliced.h"
#include "server/service/errors.h"
#include "server/service/telemetry/log.h"

namespace viterbi::service {
namespace {

using scheduler::Task;
using Priority = scheduler::WorkerPool::Priority;

// What the transport and the service hold for a call that is doing nothing.
constexpr size_t kCallOverheadBytes = size_t{24} << 10;
// For how long a tiny message may keep the thread that received it.
constexpr auto kTinyTime = std::chrono::microseconds(100);

LogLevel LevelOf(absl::StatusCode code) {
  using enum absl::StatusCode;
  switch (code) {
    case kOk:
    case kCancelled:
    case kUnimplemented:
      return LogLevel::kDebug;
    case kInternal:
    case kDataLoss:
    case kUnknown:
      return LogLevel::kError;
    case kResourceExhausted:
    case kUnavailable:
    case kUnauthenticated:
    case kPermissionDenied:
      return LogLevel::kWarning;
    default:
      return LogLevel::kInfo;
  }
}

}  // namespace

// Awaits an event, or else the call's interruption, whose reason it then gives.
struct Call::Wait : std::suspend_always {
  Wait(Call& call, Event event) : call(call), event(event) {}
  bool await_suspend(std::coroutine_handle<> handler) { return call.Sleep(event, handler); }
  absl::Status await_resume() { return call.work_.CheckStopped(); }

  Call& call;
  Event event;
};

scheduler::Detached Call::Serve(std::shared_ptr<Call> call, std::string_view authorization) {
  call->entry_ = call->state_.calls.Add(call);
  absl::Status status = call->admission_.Open(authorization);
  if (status.ok()) status = call->overhead_.Resize(kCallOverheadBytes);
  if (status.ok()) {
    status = co_await call->method_.handler(*call);
  }
  call->Conclude(status);
}

void Call::ReadAhead() {
  if (std::exchange(read_started_, true)) return;
  {
    const std::lock_guard lock(mutex_);
    reading_since_ = Clock::now();
  }
  StartReading();
}

void Call::OnRead(std::optional<size_t> bytes) {
  arrived_ = bytes.has_value();
  if (absl::Status counted = incoming_memory_.Resize(bytes.value_or(0)); !counted.ok()) {
    DropMessage();
    arrived_ = std::move(counted);
  }
  std::unique_lock lock(mutex_);
  reading_since_.reset();
  ++messages_;
  message_bytes_ = bytes.value_or(0);
  Wake(Event::kMessage, lock);
}

Task<absl::StatusOr<bool>> Call::ReceiveInto(Message& message, Reservation& memory) {
  RecordTimes();
  ReadAhead();
  VITERBI_CO_RETURN_IF_ERROR(co_await Wait(*this, Event::kMessage));
  read_started_ = false;
  const Clock::time_point now = Clock::now();
  working_since_ = now;
  const size_t bytes = message_bytes_;
  VITERBI_CO_RETURN_IF_ERROR(AdmitMessage(bytes, now));
  if (!arrived_.ok() || !*arrived_) co_return arrived_;
  VITERBI_CO_RETURN_IF_ERROR(co_await work_.Handle(bytes));
  VITERBI_CO_RETURN_IF_ERROR(TakeMessage(message, memory));
  incoming_memory_.ShrinkTo(0);
  co_return true;
}

absl::Status Call::NoRequestError() { return RequestError("the call ended with no request"); }

absl::Status Call::AdmitMessage(size_t bytes, Clock::time_point now) {
  VITERBI_RETURN_IF_ERROR(admission_.CheckMessageSize(bytes));
  if (bytes <= kTinyMessageBytes) {
    work_.Begin(now + kTinyTime);
    return absl::OkStatus();
  }
  work_.Begin();
  return method_.kind == CallKind::kModel ? admission_.EnterStoreQueue()
                                          : admission_.EnterWorkerQueue();
}

absl::Status Call::AdmitWork(double nanos) {
  if (nanos <= Pace::kTinyNanos) return absl::OkStatus();
  work_.RequireWorker();
  return admission_.EnterWorkerQueue();
}

Task<> Call::Reply(const Message& message) {
  // The call's memory bounds the reply's size, which would itself take time to work out.
  VITERBI_CO_RETURN_IF_ERROR(co_await work_.Handle(memory_.bytes()));
  VITERBI_CO_RETURN_IF_ERROR(Encode(message, encoded_memory_));
  has_reply_ = true;
  co_return absl::OkStatus();
}

Task<> Call::Send(const Message& message) {
  VITERBI_CO_RETURN_IF_ERROR(Encode(message, encoded_memory_));
  // While this waits it reads nothing, so the client may fill its window.
  Reservation window(meter());
  if (activity().reply_unread_since) VITERBI_CO_RETURN_IF_ERROR(window.Resize(window_bytes_));
  VITERBI_CO_RETURN_IF_ERROR(co_await Wait(*this, Event::kWritten));
  std::swap(outgoing_memory_, encoded_memory_);
  {
    const std::lock_guard lock(mutex_);
    writing_since_ = Clock::now();
  }
  StartWriting();
  co_return absl::OkStatus();
}

void Call::OnWritten() {
  outgoing_memory_.ShrinkTo(0);
  std::unique_lock lock(mutex_);
  if (final_status_) {
    const v1::Error status = *final_status_;
    lock.unlock();
    End(status, /*with_reply=*/false);
    return;
  }
  writing_since_.reset();
  Wake(Event::kWritten, lock);
}

Task<> Call::AwaitShutdown() { co_return co_await Wait(*this, Event::kShutdown); }

// False if the event has come already.
bool Call::Sleep(Event event, std::coroutine_handle<> handler) {
  const std::lock_guard lock(mutex_);
  if (!work_.status().ok() || (event == Event::kMessage && !reading_since_) ||
      (event == Event::kWritten && !writing_since_) ||
      (event == Event::kShutdown && state_.phase != Phase::kServing)) {
    return false;
  }
  awaited_ = event;
  awaited_since_ = Clock::now();
  handler_ = handler;
  return true;
}

void Call::Wake(Event event, std::unique_lock<std::mutex>& lock) {
  if (awaited_ == Event::kNone || (awaited_ != event && event != Event::kInterruption)) return;
  awaited_ = Event::kNone;
  if (working_since_) *working_since_ += Clock::now() - awaited_since_;
  const std::coroutine_handle<> handler = handler_;
  lock.unlock();
  // The transport's thread may answer a tiny message itself. A thread that is going through all the
  // calls, such as the watchdog's, must not run any of them.
  if (event == Event::kMessage || event == Event::kWritten) {
    handler.resume();
  } else {
    state_.workers.Enqueue(Priority::kFresh, handler, /*keep_place=*/false);
  }
}

void Call::NoteShutdown() {
  std::unique_lock lock(mutex_);
  Wake(Event::kShutdown, lock);
}

void Call::Interrupt(const absl::Status& reason) {
  std::unique_lock lock(mutex_);
  work_.Stop(reason);
  Wake(Event::kInterruption, lock);
}

void Call::Abort(const absl::Status& reason) {
  Interrupt(reason);
  Cancel(reason);
}

Call::Activity Call::activity() const {
  const std::lock_guard lock(mutex_);
  Activity activity;
  activity.kind = method_.kind;
  activity.movable = movable_;
  activity.ended = final_status_.has_value();
  if (work_.status().ok() || activity.ended) activity.reading_since = reading_since_;
  if (awaited_ == Event::kMessage) activity.no_message_since = awaited_since_;
  activity.reply_unread_since = writing_since_;
  // The first message is the config.
  if (messages_ > 1) activity.chunk_bytes = message_bytes_;
  return activity;
}

void Call::set_model(const std::string& name) {
  model_ = name;
  model_series_ = state_.metrics.ForModel(name);
}

void Call::RecordTimes() {
  if (!working_since_) return;
  const Clock::duration queued = work_.TakeQueueTime();
  state_.metrics.RecordTimes(method_, queued, Clock::now() - *working_since_ - queued);
  working_since_.reset();
}

void Call::Conclude(const absl::Status& status) {
  // Before the client hears, so that its next call finds these places free.
  admission_.Close();
  RecordTimes();
  state_.metrics.RecordCall(method_, model_series_, status.code());
  const v1::Error error = status.ok() ? v1::Error() : Describe(status);
  if (const LogLevel level = LevelOf(status.code()); ShouldLogRationed(level)) {
    Log(level, status.ok() ? "call succeeded" : "call failed",
        {{"rpc", method_.name()},
         {"model", model_},
         {"peer", peer()},
         {"code", absl::StatusCodeToString(status.code())},
         {"reason", error.reason()},
         {"error", error.message()}});
  }
  {
    const std::lock_guard lock(mutex_);
    if (writing_since_) {
      final_status_ = error;
      return;
    }
    writing_since_ = Clock::now();
  }
  End(error, has_reply_ && status.ok());
}

void Call::OnDone() {
  {
    const std::lock_guard lock(mutex_);
    writing_since_.reset();
  }
  state_.calls.Remove(entry_);
}

}  // namespace viterbi::service
