#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "server/service/options.h"

namespace grpc {
class ServerCredentials;
}

namespace viterbi::grpc_transport {

// Clear text if `options` names no certificate. Otherwise each new connection gets what the files
// hold at that moment, or, while they are unreadable or do not match, the last good set. Keep the
// result for as long as the server runs.
absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> MakeCredentials(
    const service::TlsOptions& options);

}  // namespace viterbi::grpc_transport
