#pragma once

#include <string_view>
#include <utility>

#include "absl/status/status.h"

namespace viterbi::cli {

// This Abseil's string_view is not the standard one.
inline std::string_view MessageOf(const absl::Status& status) {
  return {status.message().data(), status.message().size()};
}

}  // namespace viterbi::cli

#define CLI_RETURN_IF_ERROR(expression)                                  \
  do {                                                                   \
    if (absl::Status failed = (expression); !failed.ok()) return failed; \
  } while (false)

// CLI_ASSIGN_OR_RETURN(const int x, MaybeX()) unwraps a StatusOr or returns its error.
#define CLI_ASSIGN_OR_RETURN(target, expression) \
  CLI_UNWRAP(CLI_JOIN(maybe_, __LINE__), target, expression)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` is a declaration.
#define CLI_UNWRAP(maybe, target, expression) \
  auto maybe = (expression);                  \
  if (!maybe.ok()) return maybe.status();     \
  target = *std::move(maybe)
// NOLINTEND(bugprone-macro-parentheses)
#define CLI_JOIN(a, b) CLI_PASTE(a, b)
#define CLI_PASTE(a, b) a##b
