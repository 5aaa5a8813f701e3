#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "server/convert/model/model.h"
#include "server/convert/model/parameters.h"
#include "server/engine/emissions/emitter.h"

namespace viterbi::convert {

// Checks and compiles the model's family or `parts`, and its `emits`, and describes its columns in
// `compiled`. That must have the model's features already, and `reader` must know K.
absl::StatusOr<std::unique_ptr<const engine::Emitter>> CompileEmission(const v1::Model& model,
                                                                       ParameterReader& reader,
                                                                       CompiledModel& compiled);

}  // namespace viterbi::convert
