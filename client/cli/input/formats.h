#pragma once

#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "client/cli/input/options.h"
#include "client/cli/input/reader.h"
#include "client/cli/input/source.h"
#include "client/cli/input/symbols.h"
#include "viterbi/v1/model_service.pb.h"

namespace viterbi::cli {

// What every format's reader is made from. The references outlive the reader.
struct ReaderSetup {
  Source& source;
  const v1::GetModelResponse& model;
  const InputOptions& options;
  // From ExpectedLayout.
  Layout layout;
  // For a categorical model and a text file.
  std::optional<Symbols> symbols;
};

using MaybeReader = absl::StatusOr<std::unique_ptr<Reader>>;

// A step per line.
MaybeReader OpenTable(ReaderSetup setup);
MaybeReader OpenNpy(ReaderSetup setup);
MaybeReader OpenFasta(ReaderSetup setup);
// A step per character.
MaybeReader OpenText(ReaderSetup setup);
// A step per word, or per cell if `separator` is not ' '.
MaybeReader OpenTokens(ReaderSetup setup, char separator);

// Cuts the one sequence of `reader` into sequences of the given lengths.
MaybeReader SplitByLengths(std::unique_ptr<Reader> reader, std::vector<int64_t> lengths);

}  // namespace viterbi::cli
