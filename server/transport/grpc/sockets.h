#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <unordered_map>

namespace viterbi::grpc_transport {

// How long a peer may leave a ping or data unanswered.
inline constexpr int kPingTimeoutMs = 30'000;

// Turns gRPC's name for a peer, such as "ipv6:%5B::1%5D:4000", into "[::1]:4000".
std::string PeerAddress(const std::string& grpc_peer);

// The bytes that each of these TCP connections has received, by its peer's address.
std::unordered_map<std::string, uint64_t> BytesReceivedByPeer(std::span<const int> connections);

}  // namespace viterbi::grpc_transport
