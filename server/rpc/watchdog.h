#pragma once

#include <stop_token>
#include <thread>

#include "server/rpc/host.h"
#include "server/rpc/listener.h"
#include "server/rpc/upload_guard.h"

namespace viterbi::rpc {

// A thread for what no call can do for itself: it ends idle calls, runs the UploadGuard, and gives
// freed memory back to the system.
class Watchdog {
 public:
  Watchdog(Host& host, Listener& listener) : host_(host), uploads_(host, listener) {}

 private:
  void Run(const std::stop_token& stop);
  void EndIdleCalls();

  Host& host_;
  UploadGuard uploads_;
  std::jthread thread_{[this](const std::stop_token& stop) { Run(stop); }};
};

}  // namespace viterbi::rpc
