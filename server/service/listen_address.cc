#include "server/service/listen_address.h"

#include "absl/strings/numbers.h"
#include "common/loopback.h"

namespace viterbi::service {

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

bool ListenAddress::IsLoopback() const { return IsLoopbackHost(host); }

}  // namespace viterbi::service
