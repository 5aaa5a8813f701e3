#pragma once

#include <cstdint>

#include "server/engine/input/scorer.h"
#include "server/engine/model.h"
#include "server/engine/numeric/buffer.h"
#include "server/engine/trellis/trellis.h"

namespace viterbi::engine {

// Speeds up a model of few states by rank convergence (Maleki, Musuvathi and Mytkowicz, 2014). The
// input is cut into kGroup stretches, one for each vector lane, and all but the first start from a
// guessed row. After some steps a row no longer depends on where it began. So each stretch is then
// rerun from its neighbour's last row only until its rows equal the guessed run's, bit for bit.
class LaneSplit {
 public:
  static constexpr int64_t kMinSteps = kGroup * 32;

  LaneSplit(const Model& model, Record record, Scorer& scorer, MemoryMeter* meter);

  // The most steps for one Advance; 0 if even the fewest would take too long.
  int64_t max_steps() const { return max_steps_; }

  // Runs unconstrained steps of `view`, and sets run.steps to those that are known to be right:
  // maybe none. False if that falls short, as in a left-to-right model, whose rows always
  // depend on the start.
  bool Advance(const ObservationView& view, Recurrence::Run& run);

 private:
  // Runs all stretches from rows(), saving their rows and totals after each block. A rerun stops
  // once its rows equal the saved ones. False if the steps must be taken one by one.
  bool Sweep(const ObservationView& view, bool rerun, Recurrence::Run& run);
  // Starts each stretch from the previous one's last row. Returns how many stretches, from the
  // first on, had started from that row already.
  int ChainStarts();

  double* rows() const { return buffer_.data(); }
  double* starts() const { return rows() + row_doubles_; }
  // A block's last rows, then its totals.
  double* note(int64_t block) const {
    return starts() + row_doubles_ + block * (row_doubles_ + kGroup);
  }

  const Transitions& transitions_;
  Record record_;
  Scorer& scorer_;
  int row_doubles_;
  double step_nanos_;
  int64_t max_steps_;
  Buffer<double> buffer_;
  // The current cut.
  int64_t stretch_steps_ = 0;
  int block_steps_ = 0;
  int64_t blocks_ = 0;
};

}  // namespace viterbi::engine
