#pragma once

#include <memory>
#include <span>

#include "server/engine/emissions/emitter.h"

namespace viterbi::engine {

// A mixture of `components` Gaussians per state; a plain Gaussian is a mixture of one.
struct GaussianParameters {
  int states = 0;
  int components = 1;
  int columns = 0;
  // states × components probabilities. May be empty if there is one component.
  std::span<const double> weights = {};
  // states × components × columns.
  std::span<const double> means = {};
  // One of these is empty: positive variances shaped like `means`, or a symmetric
  // columns × columns matrix per component.
  std::span<const double> variances = {};
  std::span<const double> covariances = {};
};

std::unique_ptr<const Emitter> MakeGaussian(const GaussianParameters& parameters);

// Whether a symmetric columns × columns matrix can be one of the `covariances`.
bool IsPositiveDefinite(int columns, std::span<const double> matrix);

}  // namespace viterbi::engine
