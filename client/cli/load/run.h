#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/load/measurement.h"
#include "client/cli/load/options.h"
#include "client/cli/load/workload.h"

namespace viterbi::cli::load {

using Connections = std::vector<std::shared_ptr<const client::Connection>>;

// Opens `count` connections to each server. They connect on first use.
absl::StatusOr<Connections> OpenConnections(const std::vector<client::ClientOptions>& servers,
                                            int count);

// Is shown the figures so far a few times a second; they are empty during the warm-up. Returning
// false ends the run early.
using Observer = std::function<bool(const Measurement& so_far)>;

// Sends `workload` at one level for the warm-up and the duration, then waits for what is in flight.
// Nothing is retried. A request counts if it ends after the warm-up, and its latency runs from when
// it was due, so a server that holds the test up is charged for it.
Measurement Run(const Connections& connections, const std::shared_ptr<const Workload>& workload,
                const LoadOptions& options, const Level& level, const Observer& observer);

}  // namespace viterbi::cli::load
