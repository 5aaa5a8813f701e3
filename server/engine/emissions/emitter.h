#pragma once

#include <cstddef>

namespace viterbi::engine {

// The values that an observation's column may hold.
struct Domain {
  double lowest;
  double highest;
  bool whole_numbers;
  // Completes "must be ...".
  const char* description;
  bool may_be_missing = true;
};

// Beyond this, squares and products of observations could overflow.
inline constexpr double kLargestObservation = 1e100;

// Observations to score, as doubles inside the domain or NaN. A group of zeros follows them.
struct EmissionBlock {
  const double* values;
  // The steps (ScoreRows) or groups of steps (ScoreGroups).
  int count;
  bool any_missing;
  // Aligned, of the size that Emitter::scratch_doubles gives.
  double* scratch;
  double* scores;
};

// Turns observations into the log-likelihood of each state, on the grid. A score depends on its
// observation alone: not on its place in a block, nor on which of the two layouts is used.
class Emitter {
 public:
  Emitter(int states, int columns, const Domain& domain)
      : states_(states), columns_(columns), domain_(domain) {}
  virtual ~Emitter() = default;

  int states() const { return states_; }
  int columns() const { return columns_; }

  // What every column accepts. A single column may accept more.
  const Domain& domain() const { return domain_; }
  virtual const Domain& column_domain(int /*column*/) const { return domain_; }
  // Whether one NaN makes a whole step missing.
  virtual bool misses_whole_steps() const { return false; }
  // If so, an impossible score for this observation is one that overflowed.
  virtual bool EveryStateCanEmit(const double* /*values*/) const { return false; }

  virtual size_t bytes() const = 0;
  // A rough cost of scoring one step.
  virtual double step_nanos() const = 0;
  virtual size_t scratch_doubles(int /*steps*/, bool /*any_missing*/) const { return 0; }

  // Vectors across states: values[step][column] -> scores[step][padded state]. The padding gets
  // any finite value or kImpossible.
  virtual void ScoreRows(const EmissionBlock& block) const = 0;
  // Vectors across steps: values[group][column][kGroup] -> scores[group][state][kGroup].
  virtual void ScoreGroups(const EmissionBlock& block) const = 0;

 private:
  int states_;
  int columns_;
  Domain domain_;
};

}  // namespace viterbi::engine
