#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "server/engine/grid.h"

namespace viterbi::engine {

// A pass forward over the input that leaves a record of each step. Run again from the same row, it
// leaves the same records.
class Recurrence {
 public:
  virtual ~Recurrence() = default;

  virtual size_t record_bytes() const = 0;

  struct Run {
    int64_t first_step;
    // In: the most steps to take. Out: the steps taken, at least one.
    int64_t steps;
    // In: the padded row before `first_step`, unused if that is 0. Out: the last step's row.
    double* row;
    // Gains what is taken out of the rows to keep their largest entry at 0.
    ExactSum* total;
    std::byte* records;
    // Out: a rough cost of the work done.
    double nanos = 0;
    // Out: whether the last step's outcome was RowOutcome::kComeback.
    bool comeback = false;
  };

  // Does about a time slice of work at most.
  virtual absl::Status Advance(Run& run) = 0;
};

}  // namespace viterbi::engine
