#pragma once

#include <vector>

#include "server/service/server_state.h"

namespace viterbi::service {

// The metrics that are read off the server's parts at each scrape.
std::vector<Metrics::Gauge> ReadGauges(const ServerState& state, size_t connections);

}  // namespace viterbi::service
