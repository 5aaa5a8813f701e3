#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <vector>

#include "server/base/sliced.h"
#include "server/engine/numeric/buffer.h"
#include "server/engine/numeric/types.h"

namespace viterbi::engine {

// The states allowed at each step. Constraints may overlap and come in any order; one sweep along
// the steps turns them into disjoint pieces. After a failure, only Clear may be called.
class Constraints {
 public:
  Constraints(int states, MemoryMeter* meter)
      : states_(states), allowed_by_(meter), reservation_(meter) {}

  // None may start before the last Resolve's `end`. The work is left to Resolve.
  absl::Status Add(std::vector<Constraint> constraints);
  // Sweeps on to `end`, in O(n log n) however the ranges overlap.
  Sliced Resolve(int64_t end, Pace& pace);
  void DropBefore(int64_t step);
  void Clear();

  // The first step that was ever constrained, or the largest int64_t.
  int64_t first() const { return first_; }
  // One past the last step that was ever constrained.
  int64_t end() const { return end_; }
  // INVALID_ARGUMENT if a constraint ends after the sequence's `steps`.
  absl::Status CheckEnd(int64_t steps) const;

  // These two see only the resolved steps.
  // The first constrained step from `step` on, or the largest int64_t.
  int64_t NextConstrained(int64_t step) const;
  // Makes the excluded states impossible in the padded score rows of `steps`.
  void Apply(StepRange steps, int stride, double* scores) const;

 private:
  // By the end of their steps. Their states are sorted and distinct.
  using ByEnd = std::multimap<int64_t, Constraint>;

  // Each returns how many states it went through.
  size_t OpenEarliest();
  size_t CloseEarliest();
  // Makes a piece of the steps from swept_end_ to `end`, over which the same constraints are open.
  absl::Status AddPiece(int64_t end);
  void EraseEarliest(ByEnd& constraints);

  int states_;
  // Those that the sweep has not reached. The first heap_size_ are a heap, earliest on top.
  std::vector<Constraint> waiting_;
  size_t heap_size_ = 0;
  // Those that it is inside, and how many of them allow each state.
  ByEnd open_;
  Buffer<size_t> allowed_by_;
  // What it has left behind. A piece may allow no state.
  ByEnd pieces_;
  int64_t swept_end_ = 0;

  Reservation reservation_;
  int64_t first_ = std::numeric_limits<int64_t>::max();
  int64_t end_ = 0;
};

}  // namespace viterbi::engine
