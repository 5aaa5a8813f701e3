#include "server/rpc/sockets.h"

#include <arpa/inet.h>
#include <linux/tcp.h>
#include <netdb.h>
#include <sys/socket.h>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"

namespace viterbi::rpc {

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

std::unordered_map<std::string, uint64_t> BytesReceivedByPeer(std::span<const int> connections) {
  std::unordered_map<std::string, uint64_t> received;
  for (const int descriptor : connections) {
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

}  // namespace viterbi::rpc
