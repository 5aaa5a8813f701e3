#pragma once

#include "absl/status/statusor.h"
#include "client/cli/load/options.h"
#include "viterbi/client/options.h"

namespace viterbi::cli::load {

// Runs `viterbi load`: the report goes to stdout, progress and missed bounds to stderr. Gives false
// if a bound was missed or an answer was wrong, and an error if the test could not be run.
absl::StatusOr<bool> RunLoad(const client::ClientOptions& connection, const LoadOptions& options);

}  // namespace viterbi::cli::load
