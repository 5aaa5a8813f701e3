#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "viterbi/v1/model_service.pb.h"

namespace viterbi::cli {

// Turns NAME, NAME@VERSION or NAME@sha256:DIGEST into a request for that model's `view`.
absl::StatusOr<v1::GetModelRequest> ParseModelReference(std::string_view text, v1::ModelView view);

// A decoding request or a stream's config that reaches `model`, whatever is registered later.
template <typename Request>
Request PinnedTo(const v1::ModelInfo& model) {
  Request request;
  request.set_model(model.name());
  request.set_digest(model.digest());
  return request;
}

}  // namespace viterbi::cli
