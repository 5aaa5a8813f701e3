#pragma once

#include "absl/status/status.h"
#include "server/convert/model/model.h"
#include "server/engine/input/observations.h"
#include "viterbi/v1/decode_service.pb.h"

namespace viterbi::convert {

// Points `view`, which has all the steps of `observations`, at the data that steer `model`. Checks
// their shape and reads no number. INVALID_ARGUMENT (BAD_OBSERVATION).
absl::Status AttachStepData(const CompiledModel& model, const v1::Observations& observations,
                            engine::ObservationView& view);

}  // namespace viterbi::convert
