#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "absl/status/statusor.h"
#include "server/scheduler/memory_budget.h"
#include "server/service/server_state.h"

namespace viterbi::service {

// Sets the limits that were left to the machine, apart from those of a transport.
void FillDefaults(ServerOptions& options);

// The whole service but for its transports, which make a Call of each request that they get.
// Logging must have been started.
class Service {
 public:
  // Sleeps for up to the given time, and returns whether the operator has asked to hurry.
  using Pause = std::function<bool(std::chrono::nanoseconds)>;

  // Fills in the defaults and opens the store. A failure names the flag.
  static absl::StatusOr<std::unique_ptr<Service>> Open(ServerOptions options, const Tokens& tokens);
  ~Service() { Close(); }

  ServerState& state() { return *state_; }

  // Serves --metrics-listen, if it is set. Call it before any call starts.
  absl::Status ServeMetrics(std::function<size_t()> count_connections);
  // Applies --idle-timeout. Call it a few times a second.
  void EndIdleCalls();

  // Turns health to NOT_SERVING. Every call is still served.
  void AnnounceShutdown();
  // Refuses new calls, gives those in flight --drain-grace to end, and interrupts the rest.
  void Drain(const Pause& pause);
  // Once no call is open: frees everything. Returns the bytes that the budget never got back.
  size_t Close();

 private:
  explicit Service(size_t max_memory_bytes) : budget_(max_memory_bytes) {}

  scheduler::MemoryBudget budget_;
  std::unique_ptr<ServerState> state_;
};

}  // namespace viterbi::service
