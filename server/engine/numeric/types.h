#pragma once

#include <cstdint>
#include <limits>
#include <vector>

namespace viterbi::engine {

using StateId = int32_t;

// The log of a zero probability.
inline constexpr double kImpossible = -std::numeric_limits<double>::infinity();

// In log weights and log scores, minus this or less means impossible, and more is refused.
inline constexpr double kLogWeightLimit = 1e9;

// The steps in [first, end).
struct StepRange {
  int64_t first = 0;
  int64_t end = 0;

  bool operator==(const StepRange&) const = default;
};

// Holds some steps to `states`: valid indices, at least one, in any order. Where constraints
// overlap, a state must be in all of them.
struct Constraint {
  StepRange steps;
  std::vector<StateId> states;
};

}  // namespace viterbi::engine
