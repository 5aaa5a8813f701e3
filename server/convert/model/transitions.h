#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "server/convert/model/parameters.h"
#include "server/engine/transitions/transitions.h"

namespace viterbi::convert {

// Checks and compiles whichever of the four forms `model` gives. `log_final` may be empty. Time
// and memory follow the size of that form. The reader's scratch ends up counting the result.
absl::StatusOr<std::unique_ptr<const engine::Transitions>> CompileTransitions(
    const v1::Model& model, std::span<const double> log_final, ParameterReader& reader);

}  // namespace viterbi::convert
