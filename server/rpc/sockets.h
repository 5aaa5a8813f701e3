#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <unordered_map>

#include "absl/status/statusor.h"

namespace viterbi::rpc {

// How long a peer may leave a ping or data unanswered.
inline constexpr int kPingTimeoutMs = 30'000;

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

// The bytes that each of these TCP connections has received, by its peer's address.
std::unordered_map<std::string, uint64_t> BytesReceivedByPeer(std::span<const int> connections);

}  // namespace viterbi::rpc
