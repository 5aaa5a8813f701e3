#pragma once

#include <optional>
#include <vector>

#include "tests/engine/problem.h"

// Plain twins of the engine that share no code with it.

namespace viterbi::engine {

// Every possible path, best first. Equal ones are ordered by the last state, then the one before.
std::vector<ScoredPath> AllPaths(const Problem& problem);

// The textbook algorithm, with a table of back pointers.
class PlainViterbi {
 public:
  explicit PlainViterbi(const Problem& problem);

  // The first step at which no path is left.
  std::optional<int> dead_step() const { return dead_step_; }
  // The best path through the first `steps` steps, without `final`.
  std::vector<StateId> BestPrefix(int steps) const;
  // How many steps all paths that are alive after `steps` steps agree on.
  int AgreedSteps(int steps) const;
  // With `final`; no states if there is no path.
  ScoredPath Best() const;

 private:
  std::vector<StateId> Trace(int steps, StateId last) const;

  const Problem& problem_;
  std::vector<std::vector<double>> rows_;
  std::vector<std::vector<StateId>> from_;
  std::optional<int> dead_step_;
};

struct PlainSums {
  std::vector<double> posteriors, filtered;
  double log_likelihood = 0;
};

// Forward-backward in logs, in long doubles.
PlainSums PlainForwardBackward(const Problem& problem);

// The scores of the n best paths, from a list of n per state and step.
std::vector<double> PlainBestScores(const Problem& problem, size_t count);

double ScoreOfPath(const Problem& problem, const std::vector<StateId>& path);

}  // namespace viterbi::engine
