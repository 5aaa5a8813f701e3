#pragma once

#include <string>

#include "absl/status/status.h"
#include "client/cli/decode/options.h"
#include "viterbi/client/client.h"

namespace viterbi::cli {

// Says why the flags cannot go together, or gives "". Sets those that others imply.
std::string ReconcileFlags(DecodeOptions& options);

// Runs `viterbi decode`. After a failure a thread may still be waiting for input, so end the
// process without running static destructors.
absl::Status RunDecode(const client::Client& client, const DecodeOptions& options);

}  // namespace viterbi::cli
