#pragma once

#include <string>

#include "client/cli/load/report.h"

namespace viterbi::cli::load {

// An SVG of the p50 and p99 latency against throughput, with a point for each run.
std::string LatencyPlot(const Report& report);

}  // namespace viterbi::cli::load
