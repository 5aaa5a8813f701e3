#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/load/options.h"
#include "viterbi/client/client.h"

namespace viterbi::cli::load {

// Packed paths laid end to end, and a score for each.
struct Answer {
  std::string states;
  std::vector<double> log_probabilities;
};

// One call: a Decode, a BatchDecode or a whole stream.
struct Script {
  struct Request {
    std::string bytes;
    int64_t steps = 0;
  };
  // One, or a stream's chunks.
  std::vector<Request> requests;
  // What a plain Decode of each sequence gave before the test. Absent with --no-check.
  std::optional<Answer> expected;
};

// Compares one call's answer with its script's, piece by piece. A difference is DATA_LOSS.
class AnswerCheck {
 public:
  // Accepts anything.
  AnswerCheck() = default;
  // `script` must outlive the check.
  explicit AnswerCheck(const Script& script)
      : expected_(script.expected ? &*script.expected : nullptr) {}

  // Takes the next steps of the path.
  void Add(const v1::Path& path);
  // Whether the path is right so far.
  absl::Status status() const;
  // Whether the path is right and whole, and has these scores.
  absl::Status Finish(std::span<const double> log_probabilities);

 private:
  const Answer* expected_ = nullptr;
  size_t matched_bytes_ = 0;
  bool path_differs_ = false;
};

// Everything that a test sends, serialised beforehand so that sending costs next to nothing.
struct Workload {
  Rpc rpc = Rpc::kDecode;
  v1::ModelInfo model;
  std::string stream_config;
  // Never empty. Callers go through them in rotation.
  std::vector<Script> scripts;
};

// Reads or samples the sequences, and asks `client` for their answers. Every request pins the
// model's digest, so a new version that is registered during the test changes nothing.
absl::StatusOr<Workload> PrepareWorkload(const client::Client& client, const LoadOptions& options);

}  // namespace viterbi::cli::load
