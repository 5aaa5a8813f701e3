#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "viterbi/v1/error.pb.h"

// Declares or assigns `target` from an absl::StatusOr, or passes its failure on to the caller.
#define VITERBI_ASSIGN_OR_RETURN(target, expression) \
  VITERBI_ASSIGN_VIA(VITERBI_RESULT_NAME(__LINE__), target, expression)
#define VITERBI_RESULT_NAME(line) VITERBI_PASTE(viterbi_result_, line)
#define VITERBI_PASTE(left, right) left##right
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define VITERBI_ASSIGN_VIA(result, target, expression) \
  auto result = (expression);                          \
  if (!result.ok()) return result.status();            \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

namespace viterbi::convert {

// The message becomes valid UTF-8 of at most 2,000 bytes, which a gRPC trailer can carry. A status
// with no reason gets its code's name. `retryable` is set for UNAVAILABLE and by MarkRetryable.
v1::Error ToError(const absl::Status& status);

// Says that the same call may succeed later, as after overload.
absl::Status MarkRetryable(absl::Status status);

// A caller's text as a message may echo it: in quotes, shortened, with control characters escaped.
std::string Quoted(std::string_view text);

// The bytes in the first character of `text`, which is not empty; 0 if they are not UTF-8.
size_t CharacterBytes(std::string_view text);

}  // namespace viterbi::convert
