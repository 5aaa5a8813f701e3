#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "viterbi/v1/decode_service.pb.h"
#include "viterbi/v1/model_service.pb.h"

namespace viterbi::cli::load {

// Draws `count` sequences from a reply in MODEL_VIEW_MESSAGE, as packed values. A `scores` model
// gets random rows that favour the drawn state.
//
// A sequence has `steps` steps, unless the chain stops at a dead end first or has to run on to
// reach a state that `final` allows.
absl::StatusOr<std::vector<v1::Observations>> Sample(const v1::GetModelResponse& model, int count,
                                                     int64_t steps, uint64_t seed);

}  // namespace viterbi::cli::load
