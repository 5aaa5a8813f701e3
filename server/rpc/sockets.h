#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>

#include "absl/status/statusor.h"

namespace viterbi::rpc {

struct ListenAddress {
  // As written: a name, an IPv4 address, or an IPv6 address in brackets.
  std::string host;
  int port = 0;

  // Reads the HOST:PORT given to `flag`.
  static absl::StatusOr<ListenAddress> Parse(const std::string& flag, const std::string& text);

  // Whether only this machine can reach it.
  bool IsLoopback() const;
  std::string ToString() const { return host + ":" + std::to_string(port); }
};

// Turns gRPC's name for a peer, such as "ipv6:%5B::1%5D:4000", into "[::1]:4000".
std::string PeerAddress(const std::string& grpc_peer);

// The bytes that each of this process's TCP connections has received, by its peer's address.
std::unordered_map<std::string, uint64_t> BytesReceivedByPeer();

// Shuts down every TCP connection that this process has accepted on `port`, so that reads and
// writes on them fail. Their owner still closes them.
void CutConnections(int port);

}  // namespace viterbi::rpc
