#pragma once

#include <cstdint>
#include <span>

#include "server/base/sliced.h"
#include "server/engine/best_path/max_recurrence.h"
#include "server/engine/best_path/traceback.h"
#include "server/engine/input/input.h"
#include "server/engine/model.h"
#include "server/engine/numeric/backoff.h"
#include "server/engine/numeric/buffer.h"
#include "server/engine/trellis/trellis.h"

namespace viterbi::engine {

inline constexpr char kPrecisionLost[] = "PRECISION_LOST";

// The refusal of a path that becomes far (grid.h) at `step`. The best one has rank 0.
absl::Status PrecisionLost(int64_t step, size_t rank = 0);

// Finds the best path through an Input, and settles its steps in order. Whole sequences, their
// parts and streams all run on it: Restart, any number of Consume and Settle, and then ChooseLast
// and SettleAll. Whatever traces a path may fail with PRECISION_LOST.
class PathSearch {
 public:
  struct Options {
    // kRow serves NBest, and nothing then settles.
    Record record = Record::kBackPointers;
    Trellis::Options trellis = {};
  };

  // What has come out. The owner may empty the lists at any pause, unless `tracing`.
  struct Output {
    explicit Output(MemoryMeter* meter) : path(meter), missing(meter), forced(meter) {}

    // The latest settled steps, which end before `settled_end`, in `last_state`.
    MeteredVector<StateId> path;
    int64_t settled_end = 0;
    StateId last_state = 0;
    // Once a step has settled: the state in the row of the last Restart through which it came.
    StateId entry_state = 0;
    MeteredVector<StepRange> missing;
    // The steps of `path` that Force settled.
    MeteredVector<int64_t> forced;
    bool tracing = false;
  };

  PathSearch(const Model& model, const Input& input, const Options& options, Pace& pace,
             MemoryMeter* meter);

  // Forgets the steps so far, and leaves the output's lists alone.
  absl::Status Restart(const StartRow& start = {});

  // Decodes a whole input of `steps` steps in one call. That spares a sequence of a few steps the
  // set-up of coroutines and segments, which would cost more than its decoding.
  bool IsShort(int64_t steps) const { return steps > 0 && steps <= short_steps_; }
  absl::Status DecodeShort(int64_t steps, ExactSum& score);

  // Consumes the input up to `end`, settling as memory requires.
  Sliced Consume(int64_t end);
  // Consumes some steps before `end`, and notes their leaders, if the paths then still disagree on
  // the oldest unsettled step. Otherwise it consumes none. `row` is scratch.
  Sliced ConsumeWhileApart(int64_t end, StateId* leaders, double* row);
  // Consumes steps that were seen before, and adds nothing to the output or the score.
  Sliced Replay(int64_t end);

  // Settles every step on which all surviving paths agree.
  Sliced Settle(Effort effort = Effort::kThorough);
  // Settles the oldest steps as `states`, whatever the paths say. Later steps are not affected.
  absl::Status Force(std::span<const StateId> states);
  // The best state to end in, with `final`, and that path's score. At least one step is needed.
  absl::Status ChooseLast(StateId& last, ExactSum& score) const;
  // Settles every step, on the path that ends in `last`.
  Sliced SettleAll(StateId last) { return SettleUpTo({end() - 1, last}); }

  int64_t end() const { return trellis_.end(); }
  int64_t unsettled_steps() const { return end() - output_.settled_end; }
  Trellis& trellis() { return trellis_; }
  const Trellis& trellis() const { return trellis_; }
  Traceback& traceback() { return traceback_; }
  Output& output() { return output_; }
  const Output& output() const { return output_; }

 private:
  absl::Status NoteMissing(StepRange steps);
  Sliced SettleUpTo(Node last);
  // Fails with the step at which the leader's path became far.
  Sliced RefuseComeback();

  const Model& model_;
  Record record_;
  Pace& pace_;
  MaxRecurrence recurrence_;
  Trellis trellis_;
  Traceback traceback_;
  Output output_;

  int64_t short_steps_;
  Buffer<std::byte> short_records_;

  int64_t restart_step_ = 0;
  Backoff settle_backoff_;
  // The unsettled steps after the last thorough try, or fewer if some have settled since.
  int64_t proven_window_ = 0;
};

}  // namespace viterbi::engine
