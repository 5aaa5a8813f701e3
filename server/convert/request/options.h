#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "server/base/memory.h"
#include "server/convert/model/model.h"
#include "server/engine/options.h"
#include "viterbi/v1/decode_service.pb.h"

namespace viterbi::convert {

// Each also checks `path_format`. Failures are INVALID_ARGUMENT (BAD_OPTION).
absl::StatusOr<engine::SequenceOptions> ToSequenceOptions(const v1::DecodeOptions& options);
absl::StatusOr<engine::StreamOptions> ToStreamOptions(const CompiledModel& model,
                                                      const v1::StreamConfig& config);

// Resolves names and labels, and checks all but where the steps end, which the engine knows.
// INVALID_ARGUMENT (BAD_CONSTRAINT). One short label can stand for many states, so `memory` grows
// before the result does.
absl::StatusOr<std::vector<engine::Constraint>> ToConstraints(
    const CompiledModel& model, const google::protobuf::RepeatedPtrField<v1::Constraint>& messages,
    Reservation& memory);

}  // namespace viterbi::convert
