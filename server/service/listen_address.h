#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace viterbi::service {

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

}  // namespace viterbi::service
