#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "client/cli/load/histogram.h"

namespace viterbi::cli::load {

// How hard one run pushes.
struct Level {
  // The requests in flight, or the live streams. With a rate, the most that may be in flight.
  int concurrency = 1;
  // Poisson arrivals per second. Without it, each answer sets off the next request.
  std::optional<double> rate;
};

// What one run saw. In a stream, a request is one chunk.
struct Measurement {
  struct Failures {
    int64_t count = 0;
    std::string first_message;
  };

  Level level;
  double seconds = 0;
  // Of the requests that succeeded.
  Histogram latency;
  int64_t steps = 0;
  // Of those that failed. A wrong answer counts as DATA_LOSS.
  Histogram error_latency;
  std::map<absl::StatusCode, Failures> failures;
  // Wrong answers count here in the warm-up too.
  int64_t wrong_answers = 0;
  int64_t warmup_errors = 0;
  // Arrivals that were still waiting to be sent when the time was up.
  int64_t unsent = 0;

  int64_t errors() const { return error_latency.count(); }
  int64_t requests() const { return latency.count() + errors(); }
  double ErrorRate() const { return errors() == 0 ? 0 : 1.0 * errors() / requests(); }
  // Successes only.
  double RequestsPerSecond() const { return seconds > 0 ? latency.count() / seconds : 0; }
  double StepsPerSecond() const { return seconds > 0 ? steps / seconds : 0; }

  // Adds the counts of another thread's share of the same run.
  void Merge(const Measurement& other) {
    latency.Merge(other.latency);
    steps += other.steps;
    error_latency.Merge(other.error_latency);
    for (const auto& [code, theirs] : other.failures) {
      failures.try_emplace(code, Failures{0, theirs.first_message}).first->second.count +=
          theirs.count;
    }
    wrong_answers += other.wrong_answers;
    warmup_errors += other.warmup_errors;
    unsent += other.unsent;
  }
};

}  // namespace viterbi::cli::load
