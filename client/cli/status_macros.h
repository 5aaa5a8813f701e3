#pragma once

#include <utility>

#include "absl/status/status.h"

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
