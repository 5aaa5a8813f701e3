#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "client/cli/load/measurement.h"

namespace viterbi::cli::load {

// A sweep raises the load run by run. A closed loop doubles its concurrency until two doublings in
// a row gain under 5%; an open loop raises its rate by half until the server falls behind. Either
// ends once more than 1% of a run's requests fail.

// The level to run after `runs`, of which there is at least one, or nothing if the sweep is over.
std::optional<Level> NextLevel(std::span<const Measurement> runs, int max_concurrency);

struct Saturation {
  // The lightest run within 5% of the best throughput, among those that the server kept up with.
  size_t run = 0;
  // False if the sweep ended with throughput still rising, or if even the first run was too much.
  bool found = false;
};

Saturation FindSaturation(std::span<const Measurement> runs);

}  // namespace viterbi::cli::load
