#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "server/rpc/options.h"

namespace grpc {
class ServerCredentials;
}

namespace viterbi::rpc {

// Clear text if `options` names no certificate. Otherwise each new connection gets what the files
// hold at that moment, or, while they are unreadable or do not match, the last good set. Keep the
// result for as long as the server runs.
absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> MakeCredentials(const TlsOptions& options);

}  // namespace viterbi::rpc
