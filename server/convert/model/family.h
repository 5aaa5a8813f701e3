#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/convert/model/fields.h"
#include "server/convert/model/model.h"
#include "server/convert/model/parameters.h"

namespace viterbi::convert {

struct CompiledFamily {
  std::unique_ptr<const engine::Emitter> emitter;
  CompiledModel::Part columns;
};

// Checks the family's message in a `field` of `holder` by that family's rules, and compiles it.
// `prefix` is the holder's place, such as "parts[1].". `reader` must know K, and P if there is one.
absl::StatusOr<CompiledFamily> CompileFamily(const Message& holder, const Field& field,
                                             const std::string& prefix, ParameterReader& reader);

}  // namespace viterbi::convert
