#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <span>
#include <vector>

namespace viterbi::engine {

class Random;

// The values that an observation's column may hold.
struct Domain {
  double lowest;
  double highest;
  bool whole_numbers;
  // Completes "must be ...".
  const char* description;
  bool may_be_missing = true;

  bool operator==(const Domain&) const = default;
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

// Writes one observation. If the weights allow none, it is NaN: a missing one.
using Drawer = std::function<void(Random& random, double* values)>;

// Turns observations into the log-likelihood of each state, on the grid. A score depends on its
// observation alone: not on its place in a block, nor on which of the two layouts is used.
class Emitter {
 public:
  Emitter(int states, int columns, const Domain& domain)
      : states_(states), columns_(columns), domains_{domain} {}
  virtual ~Emitter() = default;

  int states() const { return states_; }
  int columns() const { return columns_; }

  // What the columns accept: one domain for all, or one for each.
  std::span<const Domain> domains() const { return domains_; }
  const Domain& domain(int column) const { return domains_[domains_.size() == 1 ? 0 : column]; }
  // Whether an observation says nothing about the state.
  virtual bool IsMissing(const double* values) const {
    return std::all_of(values, values + columns_, [](double value) { return std::isnan(value); });
  }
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

  // Draws the observations of one state. Making it costs about as much as reading that state's
  // parameters. It must not outlive the emitter.
  virtual Drawer DrawerOf(int state) const = 0;

 protected:
  // As domains() gives them. Values are checked faster if they turn out to be all alike.
  void set_domains(std::vector<Domain> domains) {
    const bool alike = std::ranges::count(domains, domains[0]) == std::ssize(domains);
    domains_ = alike ? std::vector{domains[0]} : std::move(domains);
  }

 private:
  int states_;
  int columns_;
  std::vector<Domain> domains_;
};

}  // namespace viterbi::engine
