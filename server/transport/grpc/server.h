#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "server/service/service.h"

namespace viterbi::grpc_transport {

// The service, over gRPC on a port. Logging must have been started.
class Server {
 public:
  using Pause = service::Service::Pause;

  // Opens the store and listens. A failure names the flag at fault.
  static absl::StatusOr<std::unique_ptr<Server>> Start(service::ServerOptions options);
  ~Server();

  // Reads the token and TLS files again. Call it a few times a second, from one thread.
  void ReloadSecrets();

  // Turns health to NOT_SERVING, and goes on serving for --drain-delay so that proxies notice.
  void AnnounceShutdown(const Pause& pause);
  // Refuses new calls, gives those in flight --drain-grace to end, and interrupts the rest. False
  // if some are stuck in the store; the server must then not be destroyed.
  bool Drain(const Pause& pause);
  // After Drain: frees everything, and logs what the budget never got back.
  void Stop();

 private:
  struct Parts;
  explicit Server(const service::ServerOptions& options);

  std::unique_ptr<Parts> parts_;
};

}  // namespace viterbi::grpc_transport
