#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "common/status_macros.h"
#include "viterbi/v1/error.pb.h"

namespace viterbi::convert {

// The message becomes valid UTF-8 of at most 2,000 bytes, which a gRPC trailer can carry. A status
// with no reason gets its code's name. `retryable` is set for UNAVAILABLE and by MarkRetryable.
v1::Error ToError(const absl::Status& status);

// Says that the same call may succeed later, as after overload.
absl::Status MarkRetryable(absl::Status status);

// A caller's text as a message may echo it: in quotes, shortened, with control characters escaped.
std::string Quoted(std::string_view text);

}  // namespace viterbi::convert
