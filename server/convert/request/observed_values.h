#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/convert/model/model.h"
#include "server/engine/input/observations.h"
#include "viterbi/v1/decode_service.pb.h"

namespace viterbi::convert {

// INVALID_ARGUMENT with the reason BAD_OBSERVATION.
absl::Status BadObservations(const std::string& message,
                             std::optional<int64_t> step = std::nullopt);

// Whether whole numbers are names, by what the request says. Nothing if that is ambiguous.
std::optional<bool> AreNames(const reading::Numbering& numbering, v1::Integers integers);

// Checks the shape of `observations.values`, and matches its named columns to the model's. Reads no
// number. The view points into the message and into `column_map`.
absl::StatusOr<engine::ObservationView> ViewOfValues(const CompiledModel& model,
                                                     const v1::Observations& observations,
                                                     std::vector<int32_t>& column_map,
                                                     MemoryMeter* meter);

}  // namespace viterbi::convert
