#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "common/status_macros.h"

namespace viterbi {

// Attaches what programs read from a failure: a stable UPPER_CASE reason, and the step at fault.
// docs/api.md lists the reasons.
absl::Status WithReason(absl::Status status, const char* reason,
                        std::optional<int64_t> step = std::nullopt);

// Empty if none was attached.
std::string ReasonOf(const absl::Status& status);
std::optional<int64_t> StepOf(const absl::Status& status);

}  // namespace viterbi
