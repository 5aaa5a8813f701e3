#pragma once

#include "absl/status/status.h"
#include "viterbi/v1/error.pb.h"

namespace viterbi::client {

// The code, message, reason, step and `retryable` of a status that this library returned. The
// client adds one reason to the server's: "UNREACHABLE", when no server answered.
v1::Error ErrorOf(const absl::Status& status);

// The inverse, for the failed sequences of a batch.
absl::Status StatusOf(const v1::Error& error);

}  // namespace viterbi::client
