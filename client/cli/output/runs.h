#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "client/cli/output/writer.h"

namespace viterbi::cli {

// Consecutive steps whose states share a label.
struct Run {
  int64_t first_step = 0;
  int64_t end_step = 0;
  int32_t label = 0;
  bool missing = false;
  double confidence_sum = 0;
  // The carried cells of its first step, but for an end on a chromosome, which is its last step's.
  std::vector<std::string> carried;

  // If the input has coordinates.
  int64_t start() const { return std::stoll(carried.end()[-2]); }
  int64_t end() const { return std::stoll(carried.back()); }
  double mean_confidence() const { return confidence_sum / (end_step - first_step); }
};

// Finds the runs of a path that comes in stretches.
class RunFinder {
 public:
  // With `split_at_gaps`, the steps at which nothing was observed make runs of their own. A
  // run never spans a part of a chromosome that the input leaves out.
  RunFinder(const WriterSetup& setup, bool split_at_gaps, std::function<void(const Run&)> emit);

  // Emits each run once its end is known.
  void Add(const Stretch& stretch);
  // Forgets the open run of a sequence that failed.
  void Reset() { run_ = {}; }

 private:
  void Close();

  const std::vector<int32_t>& label_of_;
  const size_t carried_columns_;
  const bool has_coordinates_;
  const bool split_at_gaps_;
  const std::function<void(const Run&)> emit_;
  Run run_;
};

}  // namespace viterbi::cli
