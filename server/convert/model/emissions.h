#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "server/convert/model/model.h"
#include "server/convert/model/parameters.h"
#include "server/engine/emissions/emitter.h"

namespace viterbi::convert {

struct Emission {
  std::unique_ptr<const engine::Emitter> emitter;
  // The numbers in one observation.
  int32_t column_count = 0;
  v1::ColumnGroup::Kind column_kind = v1::ColumnGroup::KIND_NUMBER;
  Vocabulary vocabulary = {};
};

// Checks and compiles the model's emission field. `reader` must know K.
absl::StatusOr<Emission> CompileEmission(const v1::Model& model, ParameterReader& reader);

}  // namespace viterbi::convert
