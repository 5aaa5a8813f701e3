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
  // Forcing drops the records that show a path to have been far (grid.h). So before it, this notes
  // when one became far, and refuses one that has come back near enough to win later.
  Sliced WatchFarPaths();
  // On the path that ends in `last`, from step `floor` - 1 on.
  Sliced FindFarStep(StateId last, int64_t floor, std::optional<int64_t>& far_step);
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
  // While any path is far: the step at which one became so.
  std::optional<int64_t> far_since_;
  // The search's end and its leading score, at the last WatchFarPaths.
  int64_t watched_end_ = 0;
  double watched_total_ = 0;

  // With `resumable`: the row before anchor_step_. Between chunks that is the first unsettled step.
  Buffer<double> anchor_;
  int64_t anchor_step_ = 0;
};

}  // namespace viterbi::engine
