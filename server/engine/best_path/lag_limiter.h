#pragma once

#include <cstdint>

#include "server/engine/best_path/path_search.h"
#include "server/engine/best_path/reach.h"
#include "server/engine/input/scorer.h"

namespace viterbi::engine {

// Drives a PathSearch so that no step stays unsettled for more than `max_lag_steps` later ones. A
// step that gets so old while paths disagree on it is forced, and then acts as a constraint.
//
// Applying that constraint means decoding the whole lag again, and in a long chain every step is
// forced. So that is put off for as long as its outcome is known without it:
//
// - A leader that obeys the constraint would lead under it too, on the same path.
// - Paths would still disagree on the oldest step if one can outrun every path that takes the
//   leader's state there. Where no score is impossible, the moves alone show that.
class LagLimiter {
 public:
  LagLimiter(const Model& model, const Input& input, PathSearch& search, int64_t max_lag_steps,
             Pace& pace, MemoryMeter* meter);

  // Consumes the input up to `end`, and settles all that can be. The search may then need a Redo,
  // but its leader is the true one.
  Sliced Consume(int64_t end);

  bool any_forced() const { return any_forced_; }

 private:
  Sliced Settle();
  Sliced ForceOldest();
  // Sets `apart` only if paths would disagree on the oldest step after a Redo.
  Sliced ShowApart(bool& apart);
  // Brings ruled_out_end_ up to date.
  Sliced ScanScores();

  const Model& model_;
  PathSearch& search_;
  int64_t max_lag_steps_;
  Pace& pace_;
  bool any_forced_ = false;
  // The leader's unsettled steps, while the search needs a Redo.
  MeteredVector<StateId> guess_;

  Reach reach_;
  Scorer scorer_;
  // No unsettled step from the first of these to the second rules out a state.
  int64_t ruled_out_end_ = 0;
  int64_t scanned_end_ = 0;
};

}  // namespace viterbi::engine
