#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cli/input/reader.h"
#include "client/cli/output/options.h"
#include "client/cli/output/state_names.h"
#include "client/cli/stdout.h"

namespace viterbi::cli {

struct StepRange {
  int64_t first_step;
  int64_t end_step;
};

struct RankedPath {
  std::vector<int32_t> states;
  double log_probability;
};

// Newly settled steps of one sequence, with all that is known of them. Every table has a row for
// each step from `first_step` on, or is empty if it was not asked for.
struct Stretch {
  int64_t first_step = 0;
  std::span<const int32_t> states;
  // The guess for the steps after `states`.
  std::span<const int32_t> provisional;
  std::span<const int64_t> forced;
  // In order. They may reach outside this stretch.
  std::span<const StepRange> missing;

  // These three go on over the steps that are not settled yet.
  std::span<const std::string> carried;
  std::span<const double> observations;
  std::span<const double> filtered;

  // With these the sequence comes in one stretch.
  std::span<const double> confidence;
  std::span<const double> posteriors;
  std::span<const RankedPath> paths;
  std::optional<double> log_likelihood;

  // Set in a sequence's last stretch.
  std::optional<double> log_probability;

  int64_t end_step() const { return first_step + std::ssize(states); }
};

// Each sequence is a Begin, then Writes up to its last stretch or a Fail.
class Writer {
 public:
  virtual ~Writer() = default;

  // `block` gives the sequence's name and file.
  virtual absl::Status Begin(const Block& block) = 0;
  virtual void Write(const Stretch& stretch) = 0;
  virtual void Fail(const absl::Status&) {}
  // After the last sequence.
  virtual absl::Status Finish() { return absl::OkStatus(); }
};

// What every writer is made from. It must outlive them.
struct WriterSetup {
  const OutputOptions& options;
  const v1::GetModelResponse& model;
  const StateNames& names;
  const Layout& layout;
  // The input's paths.
  const std::vector<std::string>& files;
  Output& out;
};

// A row per step.
std::unique_ptr<Writer> MakeStepWriter(const WriterSetup& setup);
// A row per run of one label.
std::unique_ptr<Writer> MakeRunsWriter(const WriterSetup& setup);
// A line per run, as BED, bedGraph or GFF3.
absl::StatusOr<std::unique_ptr<Writer>> MakeIntervalWriter(const WriterSetup& setup);
std::unique_ptr<Writer> MakeJsonlWriter(const WriterSetup& setup);
std::unique_ptr<Writer> MakePlotWriter(const WriterSetup& setup);

// Says, for steps asked in increasing order, whether they lie in some ranges.
class RangeCursor {
 public:
  explicit RangeCursor(std::span<const StepRange> ranges) : ranges_(ranges) {}

  bool Contains(int64_t step) {
    while (!ranges_.empty() && ranges_[0].end_step <= step) ranges_ = ranges_.subspan(1);
    return !ranges_.empty() && ranges_[0].first_step <= step;
  }
  // The first step after `step` at which the answer may change.
  int64_t NextChange(int64_t step) {
    if (Contains(step)) return ranges_[0].end_step;
    return ranges_.empty() ? INT64_MAX : ranges_[0].first_step;
  }

 private:
  std::span<const StepRange> ranges_;
};

}  // namespace viterbi::cli
