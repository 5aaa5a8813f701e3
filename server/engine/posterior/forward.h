#pragma once

#include <cstdint>
#include <span>

#include "server/engine/numeric/buffer.h"
#include "server/engine/posterior/sum_recurrence.h"
#include "server/engine/trellis/trellis.h"

namespace viterbi::engine {

// Runs the forward algorithm over an Input, for P(state | the observations so far).
class Forward {
 public:
  struct Options {
    // Whether each step adds a row of probabilities to filtered().
    bool gives_filtered = true;
    // Whether the trellis keeps the steps, for a pass backwards.
    bool keeps_records = false;
  };

  Forward(const Model& model, const Input& input, const Options& options, Pace& pace,
          MemoryMeter* meter);

  // The row is one of weights (weight_rows.h).
  absl::Status Restart(const StartRow& start = {});

  Sliced Consume(int64_t end);

  Trellis& trellis() { return trellis_; }
  const Trellis& trellis() const { return trellis_; }
  // The owner may empty it at any time.
  MeteredVector<double>& filtered() { return filtered_; }
  const MeteredVector<double>& filtered() const { return filtered_; }

 private:
  // For the steps from `first` on, which all lie in the last segment.
  absl::Status AppendFiltered(int64_t first);

  const Model& model_;
  Options options_;
  Pace& pace_;
  SumRecurrence recurrence_;
  Trellis trellis_;
  Buffer<double> shares_;
  MeteredVector<double> filtered_;
};

}  // namespace viterbi::engine
