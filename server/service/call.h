#pragma once

#include <google/protobuf/arena.h>
#include <google/protobuf/message_lite.h>

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "server/base/memory.h"
#include "server/scheduler/work.h"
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

// An admitted call, as its handler sees it. The handler is a coroutine that starts on one of gRPC's
// threads, and may be back on one after any Receive or Send: it must await a turn of `work` before
// doing anything that is not tiny. Once the call is cancelled or interrupted, every await fails.
class Call {
 public:
  // Reads a unary call's request.
  template <typename Message>
  scheduler::Task<> Receive(ArenaMessage<Message>& parcel) {
    const absl::StatusOr<bool> received = co_await ReceiveNext(parcel);
    co_return received.ok() && !*received ? NoRequestError() : received.status();
  }
  // Reads a stream's next message, or gives false if the client has closed its side.
  template <typename Message>
  scheduler::Task<absl::StatusOr<bool>> ReceiveNext(ArenaMessage<Message>& parcel) {
    return ReceiveInto(parcel.message, parcel.memory);
  }
  // Lets the next message arrive while this one is worked on.
  virtual void ReadAhead() = 0;

  // Sets the reply that goes out with an OK status.
  virtual scheduler::Task<> Reply(const google::protobuf::MessageLite& message) = 0;
  // Sends a stream's next reply once the client has made room for the previous one.
  virtual scheduler::Task<> Send(const google::protobuf::MessageLite& message) = 0;
  // Waits for as long as the server's phase is kServing.
  virtual scheduler::Task<> AwaitShutdown() = 0;
  // Says that the client loses nothing by moving to another server, so a drain need not wait.
  virtual void MarkMovable() = 0;

  // Keeps tiny work on this thread. For more than that, takes a place in the workers' queue, or
  // fails with QUEUE_FULL. `effort` is as in jobs/effort.h.
  absl::Status AdmitWork(double effort);
  // Takes a place in the queue for the store's threads, or fails with QUEUE_FULL.
  absl::Status AdmitToStore();
  void LeaveStore() { store_pass_.reset(); }

  // For metrics and logs. `name` must be that of a model that exists.
  void set_model(const std::string& name);
  void RecordSteps(int64_t steps) { state_.metrics.RecordSteps(model_series_, steps); }
  virtual std::string peer() const = 0;

  ServerState& state() const { return state_; }
  scheduler::Work& work() { return work_; }
  const scheduler::Work& work() const { return work_; }
  jobs::MemoryAccount& memory() { return memory_; }

 protected:
  Call(ServerState& state, const Method& method) : state_(state), method_(method) {}
  ~Call() = default;

  // `message` must be empty and on an arena.
  virtual scheduler::Task<absl::StatusOr<bool>> ReceiveInto(google::protobuf::MessageLite& message,
                                                            Reservation& memory) = 0;

  // Decides whether to serve the call at all, before any of its input is read.
  absl::Status Admit(std::string_view authorization);
  // Decides whether to parse a message that has arrived, and where.
  absl::Status AdmitMessage(size_t bytes, scheduler::Clock::time_point now);
  // Gives up the call's places, counts it, and logs it. Returns what the client is to be told.
  v1::Error Conclude(const absl::Status& status);

  // What a call's memory counts against; null for a probe.
  MemoryMeter* meter() { return method_.kind == CallKind::kProbe ? nullptr : &memory_; }
  const Method& method() const { return method_; }

 private:
  static absl::Status NoRequestError();
  absl::Status Enter(scheduler::Gate& gate, scheduler::Gate::Pass& pass, const char* waiting_for);

  ServerState& state_;
  const Method& method_;
  scheduler::Work work_{state_.workers};
  jobs::MemoryAccount memory_{state_.budget};
  Reservation overhead_{meter()};
  // Among the streams or probes, in the workers' queue, and in the store's.
  scheduler::Gate::Pass open_pass_;
  scheduler::Gate::Pass decode_pass_;
  scheduler::Gate::Pass store_pass_;
  std::string model_;
  Metrics::ModelSeries* model_series_ = nullptr;
};

}  // namespace viterbi::service
