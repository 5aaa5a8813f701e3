#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "viterbi/client/options.h"

namespace viterbi::client {

// What ClientOptions says about security, with its files read.
struct Credentials {
  bool tls = false;
  std::string ca_pem;
  std::string cert_pem;
  std::string key_pem;
  // The value of the "authorization" header, or empty.
  std::string authorization;
};

// Fails on a missing or unusable file, and on a token that would cross a network in clear text.
// No message holds the token.
absl::StatusOr<Credentials> ReadCredentials(const ClientOptions& options);

// Whether a gRPC target can only mean this machine. Looks nothing up.
bool IsLoopback(std::string_view target);

}  // namespace viterbi::client
