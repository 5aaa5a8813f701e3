#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "absl/status/statusor.h"
#include "server/scheduler/memory_budget.h"
#include "server/service/options.h"

namespace viterbi::grpc_transport {

// The whole service, on a port. Logging must have been started.
class Server {
 public:
  // Sleeps for up to the given time, and returns whether the operator has asked to hurry.
  using Pause = std::function<bool(std::chrono::nanoseconds)>;

  // Opens the store and listens. A failure names the flag at fault.
  static absl::StatusOr<std::unique_ptr<Server>> Start(service::ServerOptions options);
  ~Server();

  // Call a few times a second; see Tokens::Reload.
  void ReloadTokens();

  // Turns health to NOT_SERVING, and goes on serving for --drain-delay so that proxies notice.
  void AnnounceShutdown(const Pause& pause);
  // Refuses new calls, gives those in flight --drain-grace to end, and interrupts the rest. False
  // if some are stuck in the store; the server must then not be destroyed.
  bool Drain(const Pause& pause);
  // After Drain: frees everything, and logs what the budget never got back.
  void Stop();

 private:
  struct Parts;
  explicit Server(size_t max_memory_bytes);

  scheduler::MemoryBudget budget_;
  std::unique_ptr<Parts> parts_;
};

}  // namespace viterbi::grpc_transport
