#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "server/engine/memory.h"
#include "server/engine/sum_recurrence.h"
#include "server/engine/trellis.h"

namespace viterbi::engine {

// Runs the forward algorithm over an Input, for P(state | the observations so far).
class Filter {
 public:
  Filter(const Model& model, const Input& input, Pace& pace, MemoryMeter* meter);

  // Goes on from `step`, with `row` as the row of weights before it; empty for step 0.
  absl::Status Restart(int64_t step, std::span<const double> row = {});

  // Consumes the input up to `end`. Appends a row of probabilities per step to `filtered`, unless
  // that is null. With `keep_records`, the trellis keeps the steps for a pass backwards.
  Task Consume(int64_t end, std::vector<double>* filtered, bool keep_records);

  Trellis& trellis() { return trellis_; }
  const Trellis& trellis() const { return trellis_; }
  // Pays for `filtered`.
  Reservation& reservation() { return reservation_; }

 private:
  const Model& model_;
  Pace& pace_;
  SumRecurrence recurrence_;
  Trellis trellis_;
  Buffer<double> shares_;
  Reservation reservation_;
};

}  // namespace viterbi::engine
