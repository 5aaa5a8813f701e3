#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <span>
#include <vector>

#include "server/engine/memory.h"
#include "server/engine/types.h"

namespace viterbi::engine {

// The states allowed at each step, as disjoint ranges.
class Constraints {
 public:
  explicit Constraints(MemoryMeter* meter) : meter_(meter), reservation_(meter) {}

  // Takes O(n log n) however the ranges overlap. After a failure, only Clear may be called.
  absl::Status Add(std::span<const Constraint> constraints);
  void DropBefore(int64_t step);
  void Clear();

  // The first step that was ever constrained, or the largest int64_t.
  int64_t first() const { return first_; }
  // One past the last step that was ever constrained.
  int64_t end() const { return end_; }
  // The first constrained step from `step` on, or the largest int64_t.
  int64_t NextConstrained(int64_t step) const;
  // Makes the excluded states impossible in the padded score rows of `steps`.
  void Apply(StepRange steps, int stride, double* scores) const;

 private:
  struct Piece {
    int64_t first;
    // Sorted; may be empty.
    std::vector<StateId> states;

    size_t bytes() const { return 96 + states.size() * sizeof(StateId); }
  };
  // By the end of their range.
  using Pieces = std::map<int64_t, Piece>;

  absl::Status Intersect(std::span<const Constraint> constraints);
  void Erase(Pieces::iterator first, Pieces::iterator end);

  MemoryMeter* meter_;
  Pieces pieces_;
  Reservation reservation_;
  int64_t first_ = std::numeric_limits<int64_t>::max();
  int64_t end_ = 0;
};

// INVALID_ARGUMENT if a constraint ends after the sequence's `steps`.
absl::Status CheckConstraintsEnd(int64_t constraints_end, int64_t steps);

}  // namespace viterbi::engine
