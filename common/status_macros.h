#pragma once

#include <utility>

#include "absl/status/status.h"

// Passes a failed absl::Status on to the caller.
#define VITERBI_RETURN_IF_ERROR(expression) VITERBI_CHECK_STATUS(return, expression)

// Declares or assigns `target` from an absl::StatusOr, or passes its failure on to the caller.
#define VITERBI_ASSIGN_OR_RETURN(target, expression) \
  VITERBI_UNWRAP(return, VITERBI_RESULT_NAME(__LINE__), target, expression)

// The same in a coroutine, where `expression` may hold a co_await.
#define VITERBI_CO_RETURN_IF_ERROR(expression) VITERBI_CHECK_STATUS(co_return, expression)
#define VITERBI_CO_ASSIGN_OR_RETURN(target, expression) \
  VITERBI_UNWRAP(co_return, VITERBI_RESULT_NAME(__LINE__), target, expression)

// `expression` gets a statement of its own: GCC 12 miscompiles some co_awaits inside conditions.
// NOLINTBEGIN(bugprone-macro-parentheses): `leave` is a keyword, and `target` may be a declaration.
#define VITERBI_CHECK_STATUS(leave, expression)     \
  do {                                              \
    absl::Status viterbi_status = (expression);     \
    if (!viterbi_status.ok()) leave viterbi_status; \
  } while (false)
#define VITERBI_UNWRAP(leave, result, target, expression) \
  auto result = (expression);                             \
  if (!result.ok()) leave result.status();                \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
#define VITERBI_RESULT_NAME(line) VITERBI_PASTE(viterbi_result_, line)
#define VITERBI_PASTE(left, right) left##right
