#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <string>
#include <vector>

#include "client/cli/input/open.h"
#include "common/status_macros.h"
#include "viterbi/client/arrays.h"

// What the programs that time a workload's folder share.

namespace viterbi::bench {

// Reads observations.npy, in the narrowest type as a client sends it, and lengths.npy.
inline absl::StatusOr<v1::JoinedSequences> ReadWorkload(const v1::GetModelResponse& model,
                                                        const std::string& folder) {
  const std::string path = folder + "/observations.npy";
  cli::InputOptions options;
  VITERBI_ASSIGN_OR_RETURN(const auto whole, cli::ReadSequences(path, model.schema(), options));
  options.lengths_file = folder + "/lengths.npy";
  VITERBI_ASSIGN_OR_RETURN(const auto sequences, cli::ReadSequences(path, model.schema(), options));
  v1::JoinedSequences input;
  *input.mutable_observations() = whole.at(0);
  for (const v1::Observations& sequence : sequences) input.add_lengths(client::StepCount(sequence));
  return input;
}

// Repeats `decode`, which gives each sequence's score, and prints the quickest run as JSON.
template <class Decode>
absl::Status PrintQuickest(const v1::JoinedSequences& input, double seconds, const Decode& decode) {
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;
  constexpr int kLeastRepeats = 3;
  std::vector<double> scores;
  Seconds best(INFINITY);
  const auto end = Clock::now() + Seconds(seconds);
  for (int repeat = 0; repeat < kLeastRepeats || Clock::now() < end; ++repeat) {
    const Clock::time_point start = Clock::now();
    VITERBI_ASSIGN_OR_RETURN(scores, decode());
    best = std::min<Seconds>(best, Clock::now() - start);
  }
  fmt::print("{{\"ns_per_step\": {}, \"log_probabilities\": [{}]}}\n",
             best.count() * 1e9 / client::StepCount(input.observations()), fmt::join(scores, ", "));
  return absl::OkStatus();
}

}  // namespace viterbi::bench
