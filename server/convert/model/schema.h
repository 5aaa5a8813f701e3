#pragma once

#include "absl/status/statusor.h"
#include "server/base/memory.h"
#include "server/convert/model/model.h"
#include "viterbi/v1/model_service.pb.h"

// What clients learn of a model's names and columns. `memory` grows before each result does.

namespace viterbi::convert {

absl::Status WriteNames(const CompiledModel& model, v1::ModelNames& names, Reservation& memory);
absl::Status WriteSchema(const CompiledModel& model, v1::ModelSchema& schema, Reservation& memory);

// Leaves the digest to the caller. Failures are BAD_OBSERVATION.
absl::StatusOr<v1::MatchColumnsResponse> MatchColumns(const CompiledModel& model,
                                                      const v1::MatchColumnsRequest& request,
                                                      Reservation& memory);

}  // namespace viterbi::convert
