#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "server/engine/best_path/path_search.h"

namespace viterbi::engine {

// Fixed-lag decoding. If the paths still disagree on step t at step t + lag, it is forced: it goes
// out as the state on the path of that step's leader. The search itself goes on unchanged.
//
// In a chain every step is forced. Steps are then consumed in growing blocks, since one look at the
// end of a block shows that the paths were apart throughout.
class LagLimiter {
 public:
  // `options` must have a max_lag_steps.
  LagLimiter(const Model& model, PathSearch& search, const StreamOptions& options, Pace& pace,
             MemoryMeter* meter);

  // Must come first, straight after the search's Restart from `origin`.
  absl::Status Start(const StreamCheckpoint& origin);
  // Consumes the input up to `end`, and settles all that can be.
  Sliced Consume(int64_t end);
  // After Consume, if the stream is resumable: adds what a stream with forced steps needs.
  void AddTo(StreamCheckpoint& checkpoint) const;
  // Corrects the step of a PRECISION_LOST whose cause was forced, and so has left the trellis.
  absl::Status Explain(const absl::Status& failure) const;

 private:
  int64_t settled_end() const { return search_.output().settled_end; }
  // Whether the last settled step was forced.
  bool forcing() const { return forced_end_ == settled_end(); }

  Sliced ConsumeAndForce(int64_t end);
  // Forces a step for each of the last `count` that were consumed, whose leaders are in leaders_.
  Sliced Force(int64_t count);
  // Takes `node` back along the newest segment, writing path_, until it joins the path that was
  // there or reaches `floor`. False if it stops short of both.
  bool JoinNearby(Node& node, int64_t floor);
  // The same over any distance. From step `stale` on, path_ holds nothing to join.
  Sliced Join(Node node, int64_t floor, int64_t stale);
  StateId* PathAt(int64_t step) { return &path_.items[step - path_first_]; }
  Sliced NoteFarPaths();
  void CopyRowToAnchor();

  const Model& model_;
  PathSearch& search_;
  const int64_t lag_;
  const bool resumable_;
  Pace& pace_;

  int64_t forced_end_ = -1;
  int64_t block_steps_;
  Backoff block_backoff_;
  // Each becomes its forced state.
  Buffer<StateId> leaders_;
  Buffer<double> scratch_row_;
  // The path of the last leader that forced a step, from step path_first_ on.
  MeteredVector<StateId> path_;
  int64_t path_first_ = 0;
  // While a path is far (grid.h) at any unsettled step: the step at which one became so, and the
  // step by which none was any longer.
  std::optional<int64_t> far_since_;
  std::optional<int64_t> far_until_;

  // With `resumable`: the row before anchor_step_. Between chunks that is the first unsettled step.
  Buffer<double> anchor_;
  int64_t anchor_step_ = 0;
};

}  // namespace viterbi::engine
