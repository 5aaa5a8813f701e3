#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "server/engine/ancestry.h"
#include "server/engine/input.h"
#include "server/engine/max_recurrence.h"
#include "server/engine/memory.h"
#include "server/engine/model.h"
#include "server/engine/task.h"
#include "server/engine/trellis.h"

namespace viterbi::engine {

// Finds the best path through an Input, and settles its steps in order. Whole sequences, their
// parts and streams all run on it.
class Decoder {
 public:
  struct Options {
    // kRow serves NBest, and nothing then settles.
    Record record = Record::kAncestry;
    // Whether the input stays readable from first_needed_step() on. It must for max_lag_steps.
    bool input_is_kept = true;
    std::optional<int64_t> max_lag_steps = std::nullopt;
  };

  // What has come out. The owner may empty these between tasks, or while !tracing().
  struct Output {
    explicit Output(MemoryMeter* meter)
        : path_reservation(meter), missing_reservation(meter), forced_reservation(meter) {}

    // The latest settled steps.
    std::vector<StateId> path;
    std::vector<StepRange> missing;
    std::vector<int64_t> forced;
    Reservation path_reservation;
    Reservation missing_reservation;
    Reservation forced_reservation;
  };

  Decoder(const Model& model, const Input& input, const Options& options, Pace& pace,
          MemoryMeter* meter);

  // Each forgets the steps so far, and leaves the output alone. They go on: from the start; as if
  // `settled` were the only way; from `step` with any state equally likely; and from the last row.
  absl::Status Restart();
  absl::Status RestartAfter(Node settled);
  absl::Status RestartFromGuess(int64_t step);
  absl::Status RestartFromRow();

  // Decodes a whole input of `steps` steps in one call. That spares a sequence of a few steps the
  // set-up of tasks and segments, which would cost more than its decoding.
  bool IsShort(int64_t steps) const { return steps > 0 && steps <= short_steps_; }
  absl::Status DecodeShort(int64_t steps, ExactSum& score);

  // Consumes the input up to `end`, settling as memory and max_lag_steps require.
  Task Consume(int64_t end);
  // Consumes steps that were seen before, and gives no output for them.
  Task Replay(int64_t end);
  // Settles every step on which all surviving paths agree.
  Task Settle() { return SettleMerged(/*thorough=*/true); }
  // Settles every step, on the path that ends in `last`.
  Task SettleAll(StateId last) { return SettleUpTo({end() - 1, last}); }
  // Writes the unsettled steps of the best path so far.
  Task Guess(std::vector<StateId>& path, Reservation& reservation);

  // The best state to end in, with `final`, and that path's score. At least one step is needed.
  absl::Status ChooseLast(StateId& last, ExactSum& score) const;

  int64_t end() const { return trellis_.end(); }
  int64_t settled_end() const { return settled_end_; }
  StateId last_settled_state() const { return last_settled_state_; }
  // Once a step has settled: the state before the step of the last restart, if that was not 0.
  StateId entry_state() const { return entry_state_; }
  int64_t first_needed_step() const { return trellis_.first_step(); }
  bool any_forced() const { return any_forced_; }
  bool tracing() const { return tracing_; }

  Trellis& trellis() { return trellis_; }
  const Trellis& trellis() const { return trellis_; }
  Output& output() { return output_; }
  const Output& output() const { return output_; }

 private:
  absl::Status RestartAt(int64_t step);
  absl::Status NoteMissing(StepRange steps);
  Task SettleMerged(bool thorough);
  Task SettleUpTo(Node last);
  Task EnforceMaxLag();
  StateId Leader() const;

  const Model& model_;
  Options options_;
  Pace& pace_;
  MaxRecurrence recurrence_;
  Trellis trellis_;
  Ancestry ancestry_;
  Output output_;
  std::vector<StateId> guess_;
  Reservation guess_reservation_;

  int64_t short_steps_;
  Buffer<std::byte> short_records_;

  int64_t restart_step_ = 0;
  int64_t settled_end_ = 0;
  StateId last_settled_state_ = 0;
  StateId entry_state_ = 0;
  bool any_forced_ = false;
  bool tracing_ = false;
  Backoff settle_backoff_;
};

}  // namespace viterbi::engine
