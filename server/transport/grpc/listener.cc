#include "server/transport/grpc/listener.h"

#include <linux/tcp.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "server/service/telemetry/log.h"

namespace viterbi::grpc_transport {
namespace {

constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

// 0 if the descriptor is closed.
ino_t InodeOf(int descriptor) {
  struct stat status = {};
  return fstat(descriptor, &status) == 0 ? status.st_ino : 0;
}

in_port_t& PortOf(const addrinfo& place) {
  return place.ai_family == AF_INET ? reinterpret_cast<sockaddr_in*>(place.ai_addr)->sin_port
                                    : reinterpret_cast<sockaddr_in6*>(place.ai_addr)->sin6_port;
}

std::string_view BytesOf(const addrinfo& place) {
  return {reinterpret_cast<const char*>(place.ai_addr), place.ai_addrlen};
}

// Connections inherit these options. Leaves the port that it took in `place`.
bool Listen(int socket, addrinfo& place) {
  const auto set = [socket](int level, int option, int value) {
    setsockopt(socket, level, option, &value, sizeof value);
  };
  set(SOL_SOCKET, SO_REUSEADDR, 1);
  set(IPPROTO_IPV6, IPV6_V6ONLY, 1);
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  // A ping cannot time out while it is stuck behind data that a vanished peer never takes.
  set(IPPROTO_TCP, TCP_USER_TIMEOUT, kPingTimeoutMs);
  return bind(socket, place.ai_addr, place.ai_addrlen) == 0 && listen(socket, SOMAXCONN) == 0 &&
         getsockname(socket, place.ai_addr, &place.ai_addrlen) == 0;
}

}  // namespace

Listener::~Listener() {
  Stop();
  for (const pollfd& socket : sockets_) close(socket.fd);
}

absl::Status Listener::Bind(service::ListenAddress& address) {
  const auto failure = [given = address.ToString()](const std::string& cause) {
    return absl::UnavailableError("--listen: cannot listen on " + given + ": " + cause);
  };
  const std::string& host = address.host;
  const std::string name = host.starts_with('[') ? host.substr(1, host.size() - 2) : host;
  const bool everywhere = name == "0.0.0.0" || name == "::";
  addrinfo wanted = {};
  wanted.ai_flags = AI_PASSIVE;
  wanted.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(everywhere ? nullptr : name.c_str(), "0", &wanted, &found)) {
    return failure(gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> places(found, freeaddrinfo);

  const bool any_port = address.port == 0;
  std::set<std::string_view> bound;
  int error = 0;
  for (addrinfo* place = found; place != nullptr; place = place->ai_next) {
    PortOf(*place) = htons(address.port);
    // A hosts file may list an address twice.
    if (bound.contains(BytesOf(*place))) continue;
    const int socket = ::socket(place->ai_family, SOCK_STREAM | kSocketFlags, 0);
    if (socket >= 0 && Listen(socket, *place)) {
      sockets_.push_back({socket, POLLIN, 0});
      address.port = ntohs(PortOf(*place));
      bound.insert(BytesOf(*place));
      continue;
    }
    // One address is enough, since IPv6 may be off. But if another program has the port on one of
    // them, some clients would reach that program.
    error = errno;
    if (socket >= 0) close(socket);
    if (error == EADDRINUSE && !any_port) return failure(std::generic_category().message(error));
  }
  return sockets_.empty() ? failure(std::generic_category().message(error)) : absl::OkStatus();
}

void Listener::Start(Handler handler) {
  thread_ = std::jthread(
      [this, handler = std::move(handler)](const std::stop_token& stop) { Run(stop, handler); });
}

void Listener::Stop() {
  thread_.request_stop();
  // This also ends the thread's wait.
  for (const pollfd& socket : sockets_) shutdown(socket.fd, SHUT_RDWR);
  if (thread_.joinable()) thread_.join();
}

void Listener::Run(const std::stop_token& stop, const Handler& handler) {
  const auto warn = [](const std::string& message) {
    if (service::ShouldLogRationed(service::LogLevel::kWarning))
      service::Log(service::LogLevel::kWarning, message);
  };
  while (!stop.stop_requested()) {
    poll(sockets_.data(), sockets_.size(), /*timeout=*/-1);
    for (const pollfd& socket : sockets_) {
      const int connection = accept4(socket.fd, nullptr, nullptr, kSocketFlags);
      if (connection >= 0 && Admit(connection)) {
        handler(socket.fd, connection);
      } else if (connection >= 0) {
        warn("refused a connection: the server has its limit of " +
             std::to_string(max_connections_) + " (--max-connections)");
        close(connection);
      } else if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
        warn("cannot accept a connection: " + std::generic_category().message(errno));
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
      }
    }
  }
}

bool Listener::Admit(int connection) {
  // Looking for closed ones takes a system call on each, so a flood must not cause it every time.
  constexpr auto kSearchInterval = std::chrono::milliseconds(100);
  const std::lock_guard lock(mutex_);
  // The kernel gives out the lowest free number, so a closed connection is most often found here.
  inodes_.erase(connection);
  if (inodes_.size() >= max_connections_ && Clock::now() > searched_at_ + kSearchInterval) {
    ForgetClosed();
  }
  if (inodes_.size() >= max_connections_) return false;
  inodes_[connection] = InodeOf(connection);
  return true;
}

void Listener::ForgetClosed() {
  std::erase_if(inodes_, [](const auto& each) { return InodeOf(each.first) != each.second; });
  searched_at_ = Clock::now();
}

std::vector<int> Listener::Connections() {
  const std::lock_guard lock(mutex_);
  ForgetClosed();
  std::vector<int> connections;
  connections.reserve(inodes_.size());
  for (const auto& [connection, inode] : inodes_) connections.push_back(connection);
  return connections;
}

std::unordered_map<std::string, uint64_t> Listener::BytesReceivedByPeer() {
  std::unordered_map<std::string, uint64_t> received;
  for (const int descriptor : Connections()) {
    tcp_info info{};
    socklen_t info_size = sizeof info;
    sockaddr_storage storage{};
    auto* peer = reinterpret_cast<sockaddr*>(&storage);
    socklen_t peer_size = sizeof storage;
    char host[NI_MAXHOST];
    char port[NI_MAXSERV];
    if (getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &info_size) != 0 ||
        getpeername(descriptor, peer, &peer_size) != 0 ||
        getnameinfo(peer, peer_size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
      continue;
    }
    std::string name = host;
    if (peer->sa_family == AF_INET6) name.insert(0, "[").append("]");
    received[name.append(":").append(port)] = info.tcpi_bytes_received;
  }
  return received;
}

}  // namespace viterbi::grpc_transport
