#include "tests/engine/oracle.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

namespace viterbi::engine {
namespace {

double Emission(const Problem& problem, int step, StateId state) {
  for (const Constraint& constraint : problem.constraints) {
    if (step >= constraint.steps.first && step < constraint.steps.end &&
        std::count(constraint.states.begin(), constraint.states.end(), state) == 0) {
      return kImpossible;
    }
  }
  return problem.scores[step * problem.states + state];
}

using LogRow = std::vector<long double>;

long double LogSum(const LogRow& terms) {
  const long double largest = *std::max_element(terms.begin(), terms.end());
  if (largest == kImpossible) return largest;
  long double sum = 0;
  for (const long double term : terms) sum += std::exp(static_cast<double>(term - largest));
  return largest + std::log(sum);
}

void AppendShares(const LogRow& row, std::vector<double>& shares) {
  const long double total = LogSum(row);
  for (const long double entry : row)
    shares.push_back(std::exp(static_cast<double>(entry - total)));
}

}  // namespace

double ScoreOfPath(const Problem& problem, const std::vector<StateId>& path) {
  double score = problem.initial[path.front()] + problem.final[path.back()];
  for (int step = 0; step < problem.steps(); ++step) {
    score += Emission(problem, step, path[step]);
    if (step > 0) score += problem.move(step, path[step - 1], path[step]);
  }
  return score;
}

std::vector<ScoredPath> AllPaths(const Problem& problem) {
  std::vector<ScoredPath> paths;
  std::vector<StateId> path(problem.steps());
  // Counts with the last step as the highest digit.
  for (int step = 0; step < problem.steps();) {
    const double score = ScoreOfPath(problem, path);
    if (score != kImpossible) paths.push_back({path, score});
    for (step = 0; step < problem.steps() && ++path[step] == problem.states;) path[step++] = 0;
  }
  std::stable_sort(paths.begin(), paths.end(), [](const ScoredPath& a, const ScoredPath& b) {
    return a.log_probability > b.log_probability;
  });
  return paths;
}

PlainViterbi::PlainViterbi(const Problem& problem) : problem_(problem) {
  for (int step = 0; step < problem.steps() && !dead_step_; ++step) {
    std::vector<double> row(problem.states, kImpossible);
    std::vector<StateId> from(problem.states);
    if (step == 0) row = problem.initial;
    for (int i = 0; step > 0 && i < problem.states; ++i) {
      for (int j = 0; j < problem.states; ++j) {
        const double score = rows_.back()[i] + problem.move(step, i, j);
        if (score > row[j]) row[j] = score, from[j] = i;
      }
    }
    for (int j = 0; j < problem.states; ++j) row[j] += Emission(problem, step, j);
    if (*std::max_element(row.begin(), row.end()) == kImpossible) dead_step_ = step;
    rows_.push_back(row);
    from_.push_back(from);
  }
}

std::vector<StateId> PlainViterbi::Trace(int steps, StateId last) const {
  std::vector<StateId> path(steps, last);
  for (int step = steps - 1; step > 0; --step) path[step - 1] = from_[step][path[step]];
  return path;
}

std::vector<StateId> PlainViterbi::BestPrefix(int steps) const {
  const std::vector<double>& row = rows_[steps - 1];
  return Trace(steps, std::max_element(row.begin(), row.end()) - row.begin());
}

int PlainViterbi::AgreedSteps(int steps) const {
  std::set<StateId> states;
  for (int state = 0; state < problem_.states; ++state) {
    if (rows_[steps - 1][state] != kImpossible) states.insert(state);
  }
  for (; steps > 0 && states.size() > 1; --steps) {
    std::set<StateId> earlier;
    for (const StateId state : states) earlier.insert(from_[steps - 1][state]);
    states = earlier;
  }
  return steps;
}

ScoredPath PlainViterbi::Best() const {
  std::vector<double> row = rows_.back();
  for (int state = 0; state < problem_.states; ++state) row[state] += problem_.final[state];
  const auto best = std::max_element(row.begin(), row.end());
  if (*best == kImpossible) return {};
  return {Trace(problem_.steps(), best - row.begin()), *best};
}

PlainSums PlainForwardBackward(const Problem& problem) {
  const int steps = problem.steps(), states = problem.states;
  std::vector<LogRow> forward(steps, LogRow(states)), backward = forward;
  LogRow terms(states);
  for (int step = 0; step < steps; ++step) {
    const int late = steps - 1 - step;
    for (int j = 0; j < states; ++j) {
      if (step == 0) {
        forward[0][j] = problem.initial[j] + Emission(problem, 0, j);
        backward[late][j] = problem.final[j];
        continue;
      }
      for (int i = 0; i < states; ++i) terms[i] = forward[step - 1][i] + problem.move(step, i, j);
      forward[step][j] = LogSum(terms) + Emission(problem, step, j);
      for (int i = 0; i < states; ++i) {
        terms[i] =
            backward[late + 1][i] + problem.move(late + 1, j, i) + Emission(problem, late + 1, i);
      }
      backward[late][j] = LogSum(terms);
    }
  }
  PlainSums sums;
  for (int step = 0; step < steps; ++step) {
    for (int j = 0; j < states; ++j) terms[j] = forward[step][j] + backward[step][j];
    AppendShares(forward[step], sums.filtered);
    AppendShares(terms, sums.posteriors);
  }
  sums.log_likelihood = LogSum(terms);
  return sums;
}

std::vector<double> PlainBestScores(const Problem& problem, size_t count) {
  std::vector<std::vector<double>> lists;
  const auto merge = [&](const auto& weight_from) {
    std::vector<double> merged;
    for (int i = 0; i < problem.states; ++i) {
      for (const double score : lists[i]) merged.push_back(score + weight_from(i));
    }
    std::erase(merged, kImpossible);
    const size_t kept = std::min(count, merged.size());
    std::partial_sort(merged.begin(), merged.begin() + kept, merged.end(), std::greater<>());
    merged.resize(kept);
    return merged;
  };
  for (int j = 0; j < problem.states; ++j) {
    lists.push_back({problem.initial[j] + Emission(problem, 0, j)});
  }
  for (int step = 1; step < problem.steps(); ++step) {
    std::vector<std::vector<double>> next(problem.states);
    for (int j = 0; j < problem.states; ++j) {
      next[j] = merge([&](int i) { return problem.move(step, i, j) + Emission(problem, step, j); });
    }
    lists = next;
  }
  return merge([&](int i) { return problem.final[i]; });
}

}  // namespace viterbi::engine
