#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "viterbi/v1/model_service.pb.h"

namespace viterbi::cli {

// Turns NAME, NAME@VERSION or NAME@sha256:DIGEST into a request for that model's `view`.
absl::StatusOr<v1::GetModelRequest> ParseModelReference(std::string_view text, v1::ModelView view);

}  // namespace viterbi::cli
