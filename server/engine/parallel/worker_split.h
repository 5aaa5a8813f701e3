#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "server/engine/best_path/path_search.h"

namespace viterbi::engine {

// Decodes one long Input as several parts that can run on different threads: rank convergence,
// as in LaneSplit.
//
// Each part but the first starts from a guess, some way before its own first step. If its row there
// equals the one in which the previous part ends, the guess no longer matters and its work is kept.
// If not, the previous part goes on in its place, so the result never depends on the cut.
class WorkerSplit {
 public:
  // How many parts are worth making; 1 if the input is best left whole.
  static int CountFor(const Model& model, int64_t steps, int workers);

  WorkerSplit(const Model& model, const Input& input, int count, MemoryMeter* meter);

  // Runs a slice of one part. True once that has ended, in whatever way.
  bool Advance(int part) { return parts_[part]->task.Resume(); }

  // After all parts have ended: appends the whole path and the missing ranges to `output`.
  Sliced Join(PathSearch::Output& output, ExactSum& score);

 private:
  struct Part {
    Part(const Model& model, const Input& input, MemoryMeter* meter)
        : search(model, input, {}, pace, meter), start_row(meter) {}

    Pace pace;
    PathSearch search;
    StepRange steps;
    Buffer<double> start_row;
    Sliced task;
  };

  Sliced Run(Part& part, int64_t lead_in) const;
  Sliced Append(Part& part, PathSearch::Output& output);

  const Model& model_;
  std::vector<std::unique_ptr<Part>> parts_;
  Pace pace_;
};

}  // namespace viterbi::engine
