#pragma once

#include <stop_token>
#include <thread>

#include "server/service/server_state.h"
#include "server/transport/grpc/listener.h"
#include "server/transport/grpc/upload_guard.h"

namespace viterbi::grpc_transport {

// A thread for what no call can do for itself: it ends idle calls, runs the UploadGuard, and gives
// freed memory back to the system.
class Watchdog {
 public:
  Watchdog(service::ServerState& state, Listener& listener)
      : state_(state), uploads_(state, listener) {}

 private:
  void Run(const std::stop_token& stop);
  void EndIdleCalls();

  service::ServerState& state_;
  UploadGuard uploads_;
  std::jthread thread_{[this](const std::stop_token& stop) { Run(stop); }};
};

}  // namespace viterbi::grpc_transport
