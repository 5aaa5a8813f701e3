#pragma once

namespace viterbi::grpc_transport {

// Sends what gRPC logs to the server's log, rationed, in place of stderr. Call once.
void CaptureLibraryLogs();

}  // namespace viterbi::grpc_transport
