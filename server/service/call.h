#pragma once

#include <google/protobuf/arena.h>
#include <google/protobuf/message.h>

#include <coroutine>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "server/base/memory.h"
#include "server/scheduler/work.h"
#include "server/service/admission.h"
#include "server/service/server_state.h"
#include "viterbi/v1/error.pb.h"

namespace viterbi::service {

// A message on an arena of its own, and the memory that it counts for.
template <typename Message>
struct ArenaMessage {
  explicit ArenaMessage(MemoryMeter* meter) : memory(meter) {}

  Reservation memory;
  // Spares a tiny message the arena's first few allocations.
  alignas(std::max_align_t) char first_block[640];
  google::protobuf::Arena arena{first_block, sizeof first_block};
  Message& message = *Message::default_instance().New(&arena);
};

// One call, whatever carries it. A transport derives from it and moves the messages; admission,
// waiting, interruption and telemetry are here. At most one message is on its way in and one on its
// way out, which is the back-pressure in both directions.
class Call {
 public:
  using Clock = scheduler::Clock;
  using Message = google::protobuf::Message;

  virtual ~Call() = default;

  // Admits the call and starts its handler. Keeps the call alive until its transport calls OnDone.
  // `authorization` is the header's value.
  static scheduler::Detached Serve(std::shared_ptr<Call> call, std::string_view authorization);

  // For the handler, a coroutine. It starts on the transport's thread, and may be back on one after
  // any Receive or Send: it must await a turn of `work` before doing anything that is not tiny.
  // Once the call is interrupted, every await fails.

  // Reads a unary call's request.
  template <typename Request>
  scheduler::Task<> Receive(ArenaMessage<Request>& request) {
    const absl::StatusOr<bool> received = co_await ReceiveNext(request);
    co_return received.ok() && !*received ? NoRequestError() : received.status();
  }
  // Reads a stream's next message, or gives false if the client has closed its side.
  template <typename Request>
  scheduler::Task<absl::StatusOr<bool>> ReceiveNext(ArenaMessage<Request>& request) {
    return ReceiveInto(request.message, request.memory);
  }
  // Lets the next message arrive while this one is worked on.
  void ReadAhead();

  // Sets the reply that goes out with an OK status.
  scheduler::Task<> Reply(const Message& message);
  // Sends a stream's next reply once the client has made room for the previous one.
  scheduler::Task<> Send(const Message& message);
  // Waits for as long as the server's phase is kServing.
  scheduler::Task<> AwaitShutdown();
  // Says that the client loses nothing by moving to another server, so a drain need not wait.
  void MarkMovable() { movable_ = true; }

  // Keeps tiny work on this thread. For more than that, takes a place in the workers' queue, or
  // fails with QUEUE_FULL. `nanos` is from engine::EstimateNanos.
  absl::Status AdmitWork(double nanos);
  Admission& admission() { return admission_; }

  // For metrics and logs. `name` must be that of a model that exists.
  void set_model(const std::string& name);
  void RecordSteps(int64_t steps) { state_.metrics.RecordSteps(model_series_, steps); }

  ServerState& state() const { return state_; }
  scheduler::Work& work() { return work_; }
  jobs::MemoryAccount& memory() { return memory_; }

  // For those who watch over all calls. Any thread may use these, even after the call is over.

  struct Activity {
    CallKind kind = CallKind::kProbe;
    // See MarkMovable.
    bool movable = false;
    // The handler has returned, and the status waits for the client to take the last reply.
    bool ended = false;
    // Since when the transport has been collecting the next message, if it is.
    std::optional<Clock::time_point> reading_since;
    // Since when the call has been held up by its client, if it is: by either of these.
    std::optional<Clock::time_point> no_message_since;
    std::optional<Clock::time_point> reply_unread_since;
    // The size of a stream's latest chunk, if it has had one.
    std::optional<size_t> chunk_bytes;
  };
  Activity activity() const;
  // Who is calling, such as HOST:PORT. May be empty once the call is over.
  virtual std::string peer() const = 0;
  // Tells it that the server's phase is no longer kServing.
  void NoteShutdown();
  // Stops the work, and ends the call with `reason` after the replies that are on their way. The
  // handler frees its memory on a worker, so this is quick.
  void Interrupt(const absl::Status& reason);
  // The same, but drops those replies: for a client that does not read.
  void Abort(const absl::Status& reason);

 protected:
  // `window_bytes` is what the transport buffers of a client's input while the call reads nothing.
  Call(ServerState& state, const Method& method, size_t window_bytes = 0)
      : state_(state), method_(method), window_bytes_(window_bytes) {}

  // The transport reports with these, from any thread. The handler may run inside the first two.

  // Answers StartReading with the message's size, or with nothing at the end of the input.
  void OnRead(std::optional<size_t> bytes);
  // Answers StartWriting. If the write failed, Interrupt the call first.
  void OnWritten();
  // Answers End, once no read or write is under way. This may destroy the call.
  void OnDone();

 private:
  // What a transport implements. None may block.

  virtual void StartReading() = 0;
  // Moves what was read into `message`, which is empty and on an arena, as Parse does.
  virtual absl::Status TakeMessage(Message& message, Reservation& memory) = 0;
  // Frees what was read, for which the budget has no room.
  virtual void DropMessage() = 0;
  // Encodes the next reply, and counts it in `memory`. The previous one may still be on its way.
  virtual absl::Status Encode(const Message& reply, Reservation& memory) = 0;
  virtual void StartWriting() = 0;
  // Sends the status, after the encoded reply if `with_reply`. Code 0 is success. No write is
  // under way.
  virtual void End(const v1::Error& status, bool with_reply) = 0;
  // Fails the read and the write that are under way. May come at any time, even after OnDone.
  virtual void Cancel(const absl::Status& reason) = 0;

  enum class Event { kNone, kMessage, kWritten, kShutdown, kInterruption };
  struct Wait;

  static absl::Status NoRequestError();
  scheduler::Task<absl::StatusOr<bool>> ReceiveInto(Message& message, Reservation& memory);
  absl::Status AdmitMessage(size_t bytes, Clock::time_point now);
  bool Sleep(Event event, std::coroutine_handle<> handler);
  void Wake(Event event, std::unique_lock<std::mutex>& lock);
  void RecordTimes();
  void Conclude(const absl::Status& status);
  // Null for a probe, which a full budget must not fail.
  MemoryMeter* meter() { return method_.kind == CallKind::kProbe ? nullptr : &memory_; }

  ServerState& state_;
  const Method& method_;
  const size_t window_bytes_;
  OpenCalls::Entry entry_;
  Admission admission_{state_, method_};
  scheduler::Work work_{state_.workers};
  jobs::MemoryAccount memory_{state_.budget};
  Reservation overhead_{meter()};
  std::atomic<bool> movable_ = false;

  // The transport's during a read or a write, and otherwise the handler's.
  Reservation incoming_memory_{meter()};
  Reservation outgoing_memory_{meter()};
  // False at the end of the input.
  absl::StatusOr<bool> arrived_;

  // The handler's own.
  Reservation encoded_memory_{meter()};
  std::string model_;
  Metrics::ModelSeries* model_series_ = nullptr;
  bool read_started_ = false;
  bool has_reply_ = false;
  // When it got its current message, moved on by the time since spent waiting for the client.
  std::optional<Clock::time_point> working_since_;

  // Guards the rest.
  mutable std::mutex mutex_;
  std::optional<Clock::time_point> reading_since_;
  std::optional<Clock::time_point> writing_since_;
  Event awaited_ = Event::kNone;
  Clock::time_point awaited_since_;
  std::coroutine_handle<> handler_;
  int64_t messages_ = 0;
  size_t message_bytes_ = 0;
  // To be sent once the write in progress is done.
  std::optional<v1::Error> final_status_;
};

}  // namespace viterbi::service
