#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "server/engine/options.h"
#include "viterbi/v1/decode_service.pb.h"

namespace viterbi::convert {

// Versioned, checksummed bytes that only a stream with the same model `digest`, `filtered` and
// `max_lag` accepts.
v1::ResumePoint ToResumePoint(const engine::StreamCheckpoint& checkpoint, std::string_view digest,
                              const engine::StreamOptions& options);

// INVALID_ARGUMENT (BAD_CHECKPOINT) says whether it is damaged, from a newer release, or for
// another model, other options or another step. StreamDecoder::Resume checks the numbers.
absl::StatusOr<engine::StreamCheckpoint> FromResumePoint(const v1::ResumePoint& point,
                                                         std::string_view digest,
                                                         const engine::StreamOptions& options);

}  // namespace viterbi::convert
