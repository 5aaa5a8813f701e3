#pragma once

#include <arpa/inet.h>

#include <string>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"

namespace viterbi {

// Whether only this machine can reach HOST or HOST:PORT. An IPv6 address is in brackets.
inline bool IsLoopbackHost(absl::string_view host_and_port) {
  const bool bracketed = absl::ConsumePrefix(&host_and_port, "[");
  const size_t end = bracketed ? host_and_port.find(']') : host_and_port.rfind(':');
  const std::string host(host_and_port.substr(0, end));
  if (in_addr v4{}; inet_pton(AF_INET, host.c_str(), &v4) == 1) {
    return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
  }
  if (in6_addr v6{}; inet_pton(AF_INET6, host.c_str(), &v6) == 1) return IN6_IS_ADDR_LOOPBACK(&v6);
  return absl::EqualsIgnoreCase(host, "localhost");
}

}  // namespace viterbi
