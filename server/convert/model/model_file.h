#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/base/memory.h"
#include "viterbi/v1/model.pb.h"

namespace viterbi::convert {

// Reads a model file: JSON, with arrays as nested lists. Checks its form, and leaves the model's
// rules to Compile. INVALID_ARGUMENT (BAD_MODEL) names the line and column. `memory` grows with the
// result.
absl::StatusOr<v1::Model> ParseModelFile(std::string_view text, Reservation& memory);

// The reverse, for a model that compiles. Every number reads back exactly.
absl::StatusOr<std::string> WriteModelFile(const v1::Model& model, Reservation& memory);

}  // namespace viterbi::convert
