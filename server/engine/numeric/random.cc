#include "server/engine/numeric/random.h"

#include <algorithm>
#include <cmath>

#include "server/engine/numeric/types.h"

namespace viterbi::engine {

double Random::Uniform() { return static_cast<double>(bits_() >> 11) * 0x1p-53; }

double Random::Normal() { return normal_(bits_); }

double Random::Gamma(double shape) { return std::gamma_distribution(shape)(bits_); }

double Random::Poisson(double mean) {
  // The library's method loses its precision at a large mean, and in the end never returns. From
  // here on, a normal distribution is within 1e-5 of the true one.
  constexpr double kLargeMean = 1e9;
  if (mean > kLargeMean) return std::round(mean + std::sqrt(mean) * Normal());
  return mean > 0 ? static_cast<double>(std::poisson_distribution<int64_t>(mean)(bits_)) : 0;
}

std::optional<size_t> Random::Pick(std::span<const double> running_sums) {
  if (running_sums.empty() || running_sums.back() == 0) return std::nullopt;
  return std::ranges::upper_bound(running_sums, Uniform() * running_sums.back()) -
         running_sums.begin();
}

void ToRunningSums(std::span<double> log_weights) {
  double largest = kImpossible, sum = 0;
  for (const double weight : log_weights) largest = std::max(largest, weight);
  for (double& weight : log_weights) {
    if (weight != kImpossible) sum += std::exp(weight - largest);
    weight = sum;
  }
}

}  // namespace viterbi::engine
