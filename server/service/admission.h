#pragma once

#include <cstddef>
#include <string_view>

#include "absl/status/status.h"
#include "server/scheduler/gate.h"
#include "server/service/server_state.h"

namespace viterbi::service {

// A message up to this size may be handled on the thread that received it.
inline constexpr size_t kTinyMessageBytes = size_t{16} << 10;

// One call's places under the server's limits. A refusal is immediate, and names the limit's flag.
class Admission {
 public:
  Admission(ServerState& state, const Method& method) : state_(state), method_(method) {}

  // Decides whether to serve the call at all, before any of its input is read.
  absl::Status Open(std::string_view authorization);
  absl::Status CheckMessageSize(size_t bytes) const;

  // Each takes a place unless the call has one, or fails with QUEUE_FULL.
  absl::Status EnterWorkerQueue() { return Enter(state_.decode_queue, worker_pass_, "workers"); }
  absl::Status EnterStoreQueue() { return Enter(state_.store_queue, store_pass_, "model store"); }
  void LeaveStoreQueue() { store_pass_.reset(); }

  // Gives up every place.
  void Close() {
    for (scheduler::Gate::Pass* pass : {&open_pass_, &worker_pass_, &store_pass_}) pass->reset();
  }

 private:
  absl::Status Enter(scheduler::Gate& gate, scheduler::Gate::Pass& pass, const char* waiting_for);

  ServerState& state_;
  const Method& method_;
  // Among the open streams or probes.
  scheduler::Gate::Pass open_pass_;
  scheduler::Gate::Pass worker_pass_;
  scheduler::Gate::Pass store_pass_;
};

}  // namespace viterbi::service
