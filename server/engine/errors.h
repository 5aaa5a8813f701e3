#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "common/status_macros.h"

namespace viterbi::engine {

// Attaches what programs read from a failure: a stable UPPER_CASE reason, and the step at fault.
// The engine's own reasons are BAD_OBSERVATION, BAD_CONSTRAINT, BAD_CHECKPOINT and PRECISION_LOST
// (INVALID_ARGUMENT), and NO_PATH, NO_FINAL_STATE and NO_PATH_AFTER_MAX_LAG (FAILED_PRECONDITION).
absl::Status WithReason(absl::Status status, const char* reason,
                        std::optional<int64_t> step = std::nullopt);

// Empty if none was attached.
std::string ReasonOf(const absl::Status& status);
std::optional<int64_t> StepOf(const absl::Status& status);

}  // namespace viterbi::engine
