#include "server/rpc/sockets.h"

#include <arpa/inet.h>
#include <linux/tcp.h>
#include <netdb.h>
#include <sys/socket.h>

#include <filesystem>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"

namespace viterbi::rpc {
namespace {

// gRPC does not show its sockets.
std::vector<int> OpenDescriptors() {
  std::vector<int> descriptors;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    descriptors.push_back(std::stoi(entry.path().filename()));
  }
  return descriptors;
}

}  // namespace

absl::StatusOr<ListenAddress> ListenAddress::Parse(const std::string& flag,
                                                   const std::string& text) {
  const size_t colon = text.rfind(':');
  ListenAddress address{text.substr(0, colon)};
  const bool bracketed = address.host.starts_with('[') && address.host.ends_with(']');
  if (colon == std::string::npos || address.host.empty() ||
      (!bracketed && address.host.find(':') != std::string::npos) ||
      !absl::SimpleAtoi(text.substr(colon + 1), &address.port) || address.port < 0 ||
      address.port > 65535) {
    return absl::InvalidArgumentError(
        flag + ": " + text +
        " is not HOST:PORT, as in 127.0.0.1:50051, 0.0.0.0:50051 or [::]:50051");
  }
  return address;
}

bool ListenAddress::IsLoopback() const {
  in_addr address{};
  if (inet_pton(AF_INET, host.c_str(), &address) == 1) return ntohl(address.s_addr) >> 24 == 127;
  return host == "localhost" || host == "[::1]";
}

std::string PeerAddress(const std::string& grpc_peer) {
  return absl::StrReplaceAll(grpc_peer.substr(grpc_peer.find(':') + 1),
                             {{"%5B", "["}, {"%5D", "]"}, {"%25", "%"}});
}

std::unordered_map<std::string, uint64_t> BytesReceivedByPeer() {
  std::unordered_map<std::string, uint64_t> received;
  for (const int descriptor : OpenDescriptors()) {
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
    // An IPv4 peer of a dual-stack socket shows as ::ffff:1.2.3.4.
    std::string name = host;
    if (name.find('.') != std::string::npos) {
      name.erase(0, name.rfind(':') + 1);
    } else {
      name.insert(0, "[").append("]");
    }
    received[name.append(":").append(port)] = info.tcpi_bytes_received;
  }
  return received;
}

void CutConnections(int port) {
  for (const int descriptor : OpenDescriptors()) {
    // An IPv4 address has its port in the same place.
    sockaddr_in6 local{};
    socklen_t size = sizeof local;
    if (getsockname(descriptor, reinterpret_cast<sockaddr*>(&local), &size) == 0 &&
        (local.sin6_family == AF_INET || local.sin6_family == AF_INET6) &&
        ntohs(local.sin6_port) == port) {
      shutdown(descriptor, SHUT_RDWR);
    }
  }
}

}  // namespace viterbi::rpc
