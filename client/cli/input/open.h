#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/input/options.h"
#include "client/cli/input/reader.h"
#include "viterbi/v1/decode_service.pb.h"
#include "viterbi/v1/model_service.pb.h"

namespace viterbi::cli {

class Source;

// Picks the reader for `source` from its first lines. `model` is a reply in MODEL_VIEW_NAMES. All
// three arguments must outlive the reader. Errors name the line but not the file.
absl::StatusOr<std::unique_ptr<Reader>> OpenReader(Source& source,
                                                   const v1::GetModelResponse& model,
                                                   const InputOptions& options);

// Reads every sequence of a file, or of stdin for "-", as packed `values` of the narrowest type.
absl::StatusOr<std::vector<v1::Observations>> ReadSequences(const std::string& path,
                                                            const v1::GetModelResponse& model,
                                                            const InputOptions& options);

}  // namespace viterbi::cli
