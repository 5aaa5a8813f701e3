#pragma once

#include <cstdint>
#include <optional>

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
// parts and streams all run on it.
class PathSearch {
 public:
  struct Options {
    // kRow serves NBest, and nothing then settles.
    Record record = Record::kBackPointers;
    Trellis::Options trellis = {};
  };

  // What has come out. The owner may empty these between tasks, or while !tracing().
  struct Output {
    explicit Output(MemoryMeter* meter) : path(meter), missing(meter), forced(meter) {}

    // The latest settled steps.
    MeteredVector<StateId> path;
    MeteredVector<StepRange> missing;
    // The steps of `path` that Force settled.
    MeteredVector<int64_t> forced;
  };

  PathSearch(const Model& model, const Input& input, const Options& options, Pace& pace,
             MemoryMeter* meter);

  // Each forgets the steps so far, and leaves the output alone.
  absl::Status Restart() { return RestartAt(0); }
  // As if `settled` were the only way, with `leading_score` as the best score so far. Step -1
  // stands for the start.
  absl::Status RestartAfter(Node settled, ExactSum leading_score);
  // With any state equally likely before `step`.
  absl::Status RestartFromGuess(int64_t step);
  // With the last row as it is.
  absl::Status RestartFromRow() { return RestartAt(end()); }

  // Decodes a whole input of `steps` steps in one call. That spares a sequence of a few steps the
  // set-up of tasks and segments, which would cost more than its decoding.
  bool IsShort(int64_t steps) const { return steps > 0 && steps <= short_steps_; }
  absl::Status DecodeShort(int64_t steps, ExactSum& score);

  // Consumes the input up to `end`, settling as memory requires. This and all that traces a path
  // may fail with PRECISION_LOST, whose step is right if the decoder has kBackPointers since before
  // it.
  Sliced Consume(int64_t end);
  // Consumes steps that were seen before, and adds nothing to the output or the score.
  Sliced Replay(int64_t end);
  // Settles every step on which all surviving paths agree.
  Sliced Settle() { return SettleMerged(/*thorough=*/true); }
  // Settles every step, on the path that ends in `last`.
  Sliced SettleAll(StateId last) { return SettleUpTo({end() - 1, last}); }
  // Makes `path` the unsettled steps of the best path so far, and sets `before` to that path's
  // state at the last settled step. What `path` holds must be an earlier such guess, from the same
  // step on, that ran through the last settled state; the trace stops where it joins that.
  Sliced Guess(MeteredVector<StateId>& path, StateId& before);
  // Settles the oldest step as `state`, which must lie on the best path so far. The trellis keeps
  // the paths that break this, and only Consume of one step and Guess are of use, until Redo.
  absl::Status Force(StateId state);
  // Decodes the unsettled steps again, with what was forced as a constraint. Unlike dropping the
  // paths that break it, that keeps every state alive that can be. The input must be readable.
  Sliced Redo();
  bool needs_redo() const { return last_forcing_.has_value(); }

  // The best state to end in, with `final`, and that path's score. At least one step is needed.
  absl::Status ChooseLast(StateId& last, ExactSum& score) const;

  int64_t end() const { return trellis_.end(); }
  int64_t settled_end() const { return settled_end_; }
  int64_t unsettled_steps() const { return end() - settled_end_; }
  StateId last_settled_state() const { return last_settled_state_; }
  // Once a step has settled: the state before the step of the last restart, if that was not 0.
  StateId entry_state() const { return entry_state_; }
  int64_t first_needed_step() const { return trellis_.first_step(); }
  bool tracing() const { return tracing_; }

  Trellis& trellis() { return trellis_; }
  const Trellis& trellis() const { return trellis_; }
  Output& output() { return output_; }
  const Output& output() const { return output_; }

 private:
  // How far the trellis had come, and its leader's score, which forcing does not change.
  struct Forcing {
    int64_t end;
    ExactSum leading_score;
  };

  absl::Status RestartAt(int64_t step);
  absl::Status NoteMissing(StepRange steps);
  Sliced SettleMerged(bool thorough);
  Sliced SettleUpTo(Node last);
  // Fails with the step at which the leader's path became far.
  Sliced RefuseComeback();
  StateId Leader() const;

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
  int64_t settled_end_ = 0;
  StateId last_settled_state_ = 0;
  StateId entry_state_ = 0;
  std::optional<Forcing> last_forcing_;
  bool tracing_ = false;
  Backoff settle_backoff_;
  // The unsettled steps after the last thorough try, or fewer if some have settled since.
  int64_t proven_window_ = 0;
};

}  // namespace viterbi::engine
