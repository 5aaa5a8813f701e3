#include "server/transport/grpc/sockets.h"

#include <linux/tcp.h>
#include <netdb.h>
#include <sys/socket.h>

#include "absl/strings/str_replace.h"

namespace viterbi::grpc_transport {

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

}  // namespace viterbi::grpc_transport
