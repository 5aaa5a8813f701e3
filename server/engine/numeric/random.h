#pragma once

#include <cstdint>
#include <optional>
#include <random>
#include <span>

namespace viterbi::engine {

// Seeded draws from the standard distributions.
class Random {
 public:
  explicit Random(uint64_t seed) : bits_(seed) {}

  // In [0, 1).
  double Uniform();
  double Normal();
  // With a rate of 1.
  double Gamma(double shape);
  double Poisson(double mean);
  // An index, with a chance in proportion to its weight, given the weights' running sums. Nothing
  // if there is no weight.
  std::optional<size_t> Pick(std::span<const double> running_sums);

 private:
  std::mt19937_64 bits_;
  std::normal_distribution<double> normal_;
};

// Turns log weights of any size into what Pick takes.
void ToRunningSums(std::span<double> log_weights);

}  // namespace viterbi::engine
