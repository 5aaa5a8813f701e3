#pragma once

#include <string>

#include "absl/status/status.h"
#include "server/service/options.h"
#include "viterbi/v1/error.pb.h"

namespace viterbi::service {

// What a client is told of a failure, whether of its call or of one sequence.
v1::Error Describe(const absl::Status& status);

// RESOURCE_EXHAUSTED, for a limit that the same call would meet again.
absl::Status LimitError(const std::string& message, const char* reason);
// RESOURCE_EXHAUSTED, for one that it may pass later.
absl::Status OverloadError(const std::string& message, const char* reason);
// RESOURCE_EXHAUSTED (MESSAGE_TOO_LARGE), for a message of at least `bytes`.
absl::Status MessageTooLarge(size_t bytes, const ServerOptions& options);
// INVALID_ARGUMENT (BAD_REQUEST), for a message that is malformed or out of place.
absl::Status RequestError(const std::string& message);
// UNAVAILABLE (DRAINING).
absl::Status DrainingError();

}  // namespace viterbi::service
