#include "server/transport/grpc/reactor.h"

#include <grpc/grpc.h>

#include <coroutine>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "server/service/call.h"
#include "server/transport/grpc/sockets.h"
#include "server/transport/grpc/wire.h"

// gRPC 1.51 wakes another thread just to call OnDone, except for its own default reactor, and that
// is a tenth of a tiny call's cost. Ours, the only reactor in the process, is as quick and takes no
// lock that is held around gRPC, so this takes the place of the library's definition.
#ifdef VITERBI_INLINE_ON_DONE
void grpc::internal::ServerCallbackCall::ScheduleOnDone(bool /*inline_ondone*/) { CallOnDone(); }
#endif

namespace viterbi::grpc_transport {
namespace {

using google::protobuf::MessageLite;
using scheduler::Clock;
using scheduler::Task;

grpc::Status ToGrpcStatus(const v1::Error& error) {
  if (error.code() == 0) return grpc::Status::OK;
  v1::StatusDetails details;
  details.set_code(error.code());
  details.set_message(error.message());
  if (!details.add_details()->PackFrom(error)) details.clear_details();
  return {static_cast<grpc::StatusCode>(error.code()), error.message(),
          details.SerializeAsString()};
}

// Turns gRPC's callbacks into events that a handler awaits. At most one message is on its way in
// and one on its way out, which is the back-pressure in both directions.
class Reactor final : public grpc::ServerGenericBidiReactor,
                      public service::Call,
                      public service::OpenCall {
 public:
  Reactor(service::ServerState& state, grpc::GenericCallbackServerContext& context)
      : service::Call(state, service::FindMethod(context.method())), context_(&context) {}

  static scheduler::Detached Serve(std::shared_ptr<Reactor> self);

  void ReadAhead() override;
  Task<> Reply(const MessageLite& message) override;
  Task<> Send(const MessageLite& message) override;
  Task<> AwaitShutdown() override { co_return co_await Wait(*this, Event::kShutdown); }
  void MarkMovable() override { movable_ = true; }

  Activity activity() const override;
  std::string peer() const override;
  void NoteShutdown() override;
  void Interrupt(const absl::Status& reason) override;
  void Abort(const absl::Status& reason) override;

 private:
  enum class Event { kNone, kMessage, kWritten, kShutdown, kInterruption };

  // Awaits an event, or else the call's interruption, which it then gives.
  struct Wait : std::suspend_always {
    Wait(Reactor& reactor, Event event) : reactor(reactor), event(event) {}
    bool await_suspend(std::coroutine_handle<> handler) { return reactor.Sleep(event, handler); }
    absl::Status await_resume() { return reactor.work().status(); }

    Reactor& reactor;
    Event event;
  };

  Task<absl::StatusOr<bool>> ReceiveInto(MessageLite& message, Reservation& memory) override;
  bool Sleep(Event event, std::coroutine_handle<> handler);
  void Wake(Event event, std::unique_lock<std::mutex>& lock);
  void RecordTimes();
  void End(const absl::Status& status);

  void OnReadDone(bool ok) override;
  void OnWriteDone(bool ok) override;
  void OnCancel() override;
  void OnDone() override;

  service::OpenCalls::Entry entry_;
  std::atomic<bool> movable_ = false;

  // These are gRPC's during a read or a write, and otherwise the handler's.
  grpc::ByteBuffer incoming_;
  Reservation incoming_memory_{meter()};
  // False at the end of the input.
  absl::StatusOr<bool> arrived_;
  grpc::ByteBuffer outgoing_;
  Reservation outgoing_memory_{meter()};

  // The handler's own.
  bool read_started_ = false;
  bool has_reply_ = false;
  // When it got its current message, moved on by the time since spent waiting for the client.
  std::optional<Clock::time_point> working_since_;

  // Guards the rest.
  mutable std::mutex mutex_;
  // Null once the call is over.
  grpc::GenericCallbackServerContext* context_;
  std::optional<Clock::time_point> reading_since_;
  std::optional<Clock::time_point> writing_since_;
  Event awaited_ = Event::kNone;
  Clock::time_point awaited_since_;
  std::coroutine_handle<> handler_;
  int64_t messages_ = 0;
  size_t message_bytes_ = 0;
  // To be sent once the write in progress is done.
  std::optional<grpc::Status> final_status_;
};

scheduler::Detached Reactor::Serve(std::shared_ptr<Reactor> self) {
  std::string_view authorization;
  if (!self->state().tokens.empty()) {
    const auto& headers = self->context_->client_metadata();
    if (const auto found = headers.find("authorization"); found != headers.end()) {
      authorization = {found->second.data(), found->second.size()};
    }
  }
  self->entry_ = self->state().calls.Add(self);
  absl::Status status = self->Admit(authorization);
  if (status.ok()) {
    status = co_await self->method().handler(*self);
  }
  self->End(status);
}

void Reactor::ReadAhead() {
  if (std::exchange(read_started_, true)) return;
  {
    const std::lock_guard lock(mutex_);
    reading_since_ = Clock::now();
  }
  StartRead(&incoming_);
}

void Reactor::OnReadDone(bool ok) {
  // A read also fails when the call is cancelled, which must not pass for the end of the input.
  if (!ok && context_->IsCancelled()) OnCancel();
  const size_t bytes = incoming_.Length();
  arrived_ = ok;
  if (absl::Status counted = incoming_memory_.Resize(bytes); !counted.ok()) {
    incoming_.Clear();
    arrived_ = std::move(counted);
  }
  std::unique_lock lock(mutex_);
  reading_since_.reset();
  ++messages_;
  message_bytes_ = bytes;
  Wake(Event::kMessage, lock);
}

Task<absl::StatusOr<bool>> Reactor::ReceiveInto(MessageLite& message, Reservation& memory) {
  RecordTimes();
  ReadAhead();
  VITERBI_CO_RETURN_IF_ERROR(co_await Wait(*this, Event::kMessage));
  read_started_ = false;
  const Clock::time_point now = Clock::now();
  working_since_ = now;
  const size_t bytes = message_bytes_;
  VITERBI_CO_RETURN_IF_ERROR(AdmitMessage(bytes, now));
  if (!arrived_.ok() || !*arrived_) co_return arrived_;
  VITERBI_CO_RETURN_IF_ERROR(co_await work().Handle(bytes));
  VITERBI_CO_RETURN_IF_ERROR(Parse(incoming_, message, memory, work()));
  incoming_memory_.ShrinkTo(0);
  co_return true;
}

Task<> Reactor::Reply(const MessageLite& message) {
  // The call's memory bounds the reply's size, which would itself take time to work out.
  VITERBI_CO_RETURN_IF_ERROR(co_await work().Handle(memory().bytes()));
  VITERBI_CO_RETURN_IF_ERROR(Serialize(message, outgoing_, outgoing_memory_));
  has_reply_ = true;
  co_return absl::OkStatus();
}

Task<> Reactor::Send(const MessageLite& message) {
  grpc::ByteBuffer bytes;
  Reservation memory(meter());
  VITERBI_CO_RETURN_IF_ERROR(Serialize(message, bytes, memory));
  // While this waits it reads nothing, so the client may fill its window.
  Reservation window(meter());
  if (activity().reply_unread_since) VITERBI_CO_RETURN_IF_ERROR(window.Resize(kWindowBytes));
  VITERBI_CO_RETURN_IF_ERROR(co_await Wait(*this, Event::kWritten));
  outgoing_.Swap(&bytes);
  std::swap(outgoing_memory_, memory);
  {
    const std::lock_guard lock(mutex_);
    writing_since_ = Clock::now();
  }
  StartWrite(&outgoing_);
  co_return absl::OkStatus();
}

void Reactor::OnWriteDone(bool ok) {
  if (!ok) OnCancel();
  outgoing_.Clear();
  outgoing_memory_.ShrinkTo(0);
  std::unique_lock lock(mutex_);
  if (final_status_) {
    const grpc::Status status = *final_status_;
    lock.unlock();
    Finish(status);
    return;
  }
  writing_since_.reset();
  Wake(Event::kWritten, lock);
}

bool Reactor::Sleep(Event event, std::coroutine_handle<> handler) {
  const std::lock_guard lock(mutex_);
  if (!work().status().ok() || (event == Event::kMessage && !reading_since_) ||
      (event == Event::kWritten && !writing_since_) ||
      (event == Event::kShutdown && state().phase != service::Phase::kServing)) {
    return false;
  }
  awaited_ = event;
  awaited_since_ = Clock::now();
  handler_ = handler;
  return true;
}

void Reactor::Wake(Event event, std::unique_lock<std::mutex>& lock) {
  if (awaited_ == Event::kNone || (awaited_ != event && event != Event::kInterruption)) return;
  awaited_ = Event::kNone;
  if (working_since_) *working_since_ += Clock::now() - awaited_since_;
  const std::coroutine_handle<> handler = handler_;
  lock.unlock();
  handler.resume();
}

void Reactor::RecordTimes() {
  if (!working_since_) return;
  const Clock::duration queued = work().TakeQueueTime();
  state().metrics.RecordTimes(method(), queued, Clock::now() - *working_since_ - queued);
  working_since_.reset();
}

void Reactor::End(const absl::Status& status) {
  RecordTimes();
  const grpc::Status result = ToGrpcStatus(Conclude(status));
  {
    const std::lock_guard lock(mutex_);
    if (writing_since_) {
      final_status_ = result;
      return;
    }
    writing_since_ = Clock::now();
  }
  if (has_reply_ && status.ok()) {
    StartWriteAndFinish(&outgoing_, {}, result);
  } else {
    Finish(result);
  }
}

void Reactor::OnCancel() {
  // A client that cancels at its deadline does so a moment before the server's copy expires.
  constexpr auto kDeadlineSlack = std::chrono::milliseconds(20);
  const bool late = std::chrono::system_clock::now() + kDeadlineSlack >= context_->deadline();
  Interrupt(late ? absl::DeadlineExceededError("the call's deadline has passed")
                 : absl::CancelledError("the client cancelled the call or went away"));
}

void Reactor::NoteShutdown() {
  std::unique_lock lock(mutex_);
  Wake(Event::kShutdown, lock);
}

void Reactor::Interrupt(const absl::Status& reason) {
  std::unique_lock lock(mutex_);
  work().Stop(reason);
  Wake(Event::kInterruption, lock);
}

void Reactor::Abort(const absl::Status& reason) {
  Interrupt(reason);
  std::unique_lock lock(mutex_);
  if (context_ == nullptr) return;
  grpc_call* call = context_->c_call();
  grpc_call_ref(call);
  lock.unlock();
  // Unlike TryCancel, this tells the client why.
  grpc_call_cancel_with_status(call, static_cast<grpc_status_code>(reason.code()),
                               static_cast<std::string>(reason.message()).c_str(), nullptr);
  grpc_call_unref(call);
}

void Reactor::OnDone() {
  {
    const std::lock_guard lock(mutex_);
    context_ = nullptr;
    writing_since_.reset();
  }
  state().calls.Remove(entry_);
}

service::OpenCall::Activity Reactor::activity() const {
  const std::lock_guard lock(mutex_);
  Activity activity;
  activity.kind = method().kind;
  activity.movable = movable_;
  activity.ended = final_status_.has_value();
  if (work().status().ok() || activity.ended) activity.reading_since = reading_since_;
  if (awaited_ == Event::kMessage) activity.no_message_since = awaited_since_;
  activity.reply_unread_since = writing_since_;
  // The first message is the config.
  if (messages_ > 1) activity.chunk_bytes = message_bytes_;
  return activity;
}

std::string Reactor::peer() const {
  const std::lock_guard lock(mutex_);
  return context_ == nullptr ? "" : PeerAddress(context_->peer());
}

}  // namespace

grpc::ServerGenericBidiReactor* ReactorService::CreateReactor(
    grpc::GenericCallbackServerContext* context) {
  const auto reactor = std::make_shared<Reactor>(state_, *context);
  Reactor::Serve(reactor);
  return reactor.get();
}

}  // namespace viterbi::grpc_transport
