#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "server/engine/numeric/types.h"

// What a caller may ask of a decoder, and what comes back.

namespace viterbi::engine {

inline constexpr size_t kTrellisBytes = size_t{24} << 20;
inline constexpr int kMaxBestPaths = 1000;

struct SequenceOptions {
  // 0 to kMaxBestPaths.
  int n_best = 0;
  bool confidence = false;
  bool posteriors = false;
  bool filtered = false;
  bool log_likelihood = false;
};

struct ScoredPath {
  std::vector<StateId> states;
  double log_probability = 0;
};

// What was not asked for is empty.
struct SequenceResult {
  ScoredPath best;
  std::vector<StepRange> missing;
  // Best first, starting with a copy of `best`.
  std::vector<ScoredPath> n_best;
  std::vector<double> confidence;
  // Steps × states each.
  std::vector<double> posteriors;
  std::vector<double> filtered;
  // Also given with `confidence` and `posteriors`.
  std::optional<double> log_likelihood;
};

struct StreamOptions {
  bool provisional = false;
  bool filtered = false;
  // Not negative.
  std::optional<int64_t> max_lag_steps = std::nullopt;
  // Whether Checkpoint may be called.
  bool resumable = false;
  // What the records of unsettled steps may take before they are dropped and later recomputed, if
  // the input is the smaller of the two. Inside a chunk, settling is tried from half of this on.
  size_t trellis_bytes = kTrellisBytes;
};

// What a stream has produced since the last TakeUpdate.
struct StreamUpdate {
  // The step at which `settled` starts.
  int64_t first_step = 0;
  std::vector<StateId> settled;
  // The steps of `settled` that max_lag decided.
  std::vector<int64_t> forced;
  // A row per newly consumed step.
  std::vector<double> filtered;
  std::vector<StepRange> missing;
  int64_t steps_received = 0;
  // Once a chunk is done: the best guess for every unsettled step.
  std::vector<StateId> provisional;
  // Once the closed stream is done.
  std::optional<double> log_probability;
};

// The passes over the input. Each needs those before it.
enum class Pass { kSearch, kForward, kBackward };

// An output that is asked for by a flag and made of numbers. Everything between the wire and the
// pass that computes it loops over kOutputs.
struct Output {
  enum class Shape { kOneNumber, kPerStep, kPerStepAndState };

  // Of its fields in the API's messages, both the flag and the result.
  const char* name;
  Shape shape;
  Pass pass;
  bool SequenceOptions::*asked;
  // Null for kOneNumber.
  std::vector<double> SequenceResult::*numbers = nullptr;
  // Null unless streams give it too.
  bool StreamOptions::*asked_of_stream = nullptr;
  std::vector<double> StreamUpdate::*streamed = nullptr;

  // The numbers in its array for each step.
  int width(int states) const {
    return shape == Shape::kPerStepAndState ? states : shape == Shape::kPerStep;
  }
};

inline constexpr Output kOutputs[] = {
    {"confidence", Output::Shape::kPerStep, Pass::kBackward, &SequenceOptions::confidence,
     &SequenceResult::confidence},
    {"posteriors", Output::Shape::kPerStepAndState, Pass::kBackward, &SequenceOptions::posteriors,
     &SequenceResult::posteriors},
    {"filtered", Output::Shape::kPerStepAndState, Pass::kForward, &SequenceOptions::filtered,
     &SequenceResult::filtered, &StreamOptions::filtered, &StreamUpdate::filtered},
    {"log_likelihood", Output::Shape::kOneNumber, Pass::kForward, &SequenceOptions::log_likelihood},
};

// The last pass that `options` need.
inline Pass LastPass(const SequenceOptions& options) {
  Pass last = Pass::kSearch;
  for (const Output& output : kOutputs) {
    if (options.*output.asked) last = std::max(last, output.pass);
  }
  return last;
}

// All that a new decoder needs to go on from the end of a chunk, given the input from
// `settled_steps` on once more.
struct StreamCheckpoint {
  int64_t settled_steps = 0;
  // The state at step settled_steps - 1; 0 if nothing has settled.
  StateId last_settled_state = 0;
  int64_t steps_received = 0;
  // The best score after `steps_received` steps, as the exact sum of two doubles.
  std::array<double, 2> leader_score = {};
  // If that step was forced, other paths pass it by: its row of the trellis, a score per state.
  std::vector<double> row = {};
  // With `row`: the step since which some path has been far (grid.h), if any is.
  std::optional<int64_t> far_since = std::nullopt;
  // With `filtered`, once a step was received: a number per state, which may be kImpossible.
  std::vector<double> filter = {};
};

}  // namespace viterbi::engine
