#pragma once

#include <vector>

#include "server/rpc/host.h"
#include "server/rpc/listener.h"

namespace viterbi::rpc {

// The metrics that are read off the server's parts at each scrape.
std::vector<Metrics::Reading> TakeReadings(const Host& host, Listener& listener);

}  // namespace viterbi::rpc
