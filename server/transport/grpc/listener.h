#pragma once

#include <poll.h>
#include <sys/types.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include "absl/status/status.h"
#include "server/service/listen_address.h"

namespace viterbi::grpc_transport {

// How long a peer may leave a ping or data unanswered.
inline constexpr int kPingTimeoutMs = 30'000;

// Accepts TCP connections, up to a limit. gRPC's own listener has none, and never accepts again
// once it has run out of files.
class Listener {
 public:
  // Takes a connection, and must close it in the end. Runs on the listener's thread.
  using Handler = std::function<void(int listening_socket, int connection)>;

  explicit Listener(int max_connections) : max_connections_(max_connections) {}
  ~Listener();

  // Listens on every address that the host stands for, and replaces a port of 0 with the one
  // taken.
  absl::Status Bind(service::ListenAddress& address);
  // Connections past the limit are closed at once.
  void Start(Handler handler);
  // Refuses new connections, and leaves the open ones alone.
  void Stop();

  // The descriptors of those that are open now. Any thread may ask, for a system call on each.
  std::vector<int> Connections();
  // What each of them has received, by its peer's HOST:PORT.
  std::unordered_map<std::string, uint64_t> BytesReceivedByPeer();

 private:
  using Clock = std::chrono::steady_clock;

  void Run(const std::stop_token& stop, const Handler& handler);
  bool Admit(int connection);
  void ForgetClosed();

  const size_t max_connections_;
  std::vector<pollfd> sockets_;
  // Guards `inodes_` and `searched_at_`.
  std::mutex mutex_;
  // By descriptor. The handler does not say when it closes one, but the inode then differs.
  std::unordered_map<int, ino_t> inodes_;
  Clock::time_point searched_at_;
  std::jthread thread_;
};

}  // namespace viterbi::grpc_transport
