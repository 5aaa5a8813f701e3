#pragma once

#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "server/base/sliced.h"
#include "server/engine/model.h"
#include "server/engine/numeric/buffer.h"
#include "server/engine/options.h"
#include "server/engine/trellis/trellis.h"

namespace viterbi::engine {

// The list Viterbi algorithm, in one pass backwards over a trellis of kRow records.
//
// An "ending" is a path from some step to the last. A row gives the exact score of the best way
// into each state, so the best whole path with a given ending is known, and only the n best endings
// need be kept at each step. Mostly they are all in the best path's state, and a step then costs
// one look for a second predecessor that is good enough.
class NBest {
 public:
  NBest(const Model& model, int count, Pace& pace, MemoryMeter* meter);

  // Empties the best path and asks for the paths' memory, before any work.
  absl::Status Reserve(int64_t steps, SequenceResult& result);
  // `best_score` is the best path's. Fills in that path and `n_best`.
  Sliced Run(Trellis& trellis, ExactSum best_score, SequenceResult& result);

 private:
  static constexpr int64_t kNoDetour = -1;
  static constexpr int64_t kNeverFar = std::numeric_limits<int64_t>::max();

  // A path from the current step to the last.
  struct Ending {
    // How far the best whole path with this ending is behind the best of all.
    double loss;
    StateId state;
    // The earliest of the steps at which it leaves the best path.
    int64_t detour;
    // The earliest at which it is far (grid.h), but for those in shared_far_step_.
    int64_t far_step = kNeverFar;
  };

  // A step at which an ending differs from the best path, and a link to its next such step. Endings
  // share the later part of these lists.
  struct Detour {
    int64_t step;
    int64_t later;
    StateId state;
  };

  // Takes every ending a step back, over `row`. Returns a rough cost.
  double StepBack(const double* row);
  // Keeps the best of candidates_ as the endings at `step`, in their order. `row` is that step's.
  absl::Status Select(int64_t step, const double* row, StateId* best_path);
  Sliced WritePaths(ExactSum best_score, SequenceResult& result);

  const Model& model_;
  size_t count_;
  Pace& pace_;

  // In the order that breaks ties: by the state at the last step, then at each step back.
  std::vector<Ending> endings_;
  std::vector<Ending> candidates_;
  // The worst ending's loss, once there are count_ of them.
  double max_loss_ = 0;
  // Whether all endings are in the best path's state, at the current step.
  bool together_ = false;
  // The earliest step at which they were together and far.
  int64_t shared_far_step_ = kNeverFar;
  std::vector<Detour> detours_;

  std::vector<Predecessor> predecessors_;
  // For each state that endings are in, where its predecessors lie in predecessors_.
  std::vector<std::pair<int, int>> predecessors_of_;
  std::vector<double> losses_;
  Reservation scratch_reservation_;
  Reservation detours_reservation_;
  Reservation best_reservation_;
  Reservation paths_reservation_;
};

}  // namespace viterbi::engine
