#pragma once

#include "server/engine/emissions/family.h"

// Emitters, straight from their parameters.
namespace viterbi::engine {

using Table = std::span<const double>;

inline std::unique_ptr<const Emitter> MakeFamily(const std::string& name, const Parameters& given) {
  return Families().at(name).make(given);
}

inline auto MakeCategorical(int states, int symbols, Table log_weights) {
  return MakeFamily("categorical",
                    {states, 1, {{"log_weights", log_weights.first(states * symbols)}}});
}

inline auto MakePoisson(int states, int columns, Table rates) {
  return MakeFamily("poisson", {states, columns, {{"rates", rates}}});
}

inline auto MakeExponential(int states, int columns, Table rates) {
  return MakeFamily("exponential", {states, columns, {{"rates", rates}}});
}

inline auto MakeBernoulli(int states, int columns, Table probabilities) {
  return MakeFamily("bernoulli", {states, columns, {{"probabilities", probabilities}}});
}

inline auto MakeMultinomial(int states, int columns, Table probabilities) {
  return MakeFamily("multinomial", {states, columns, {{"probabilities", probabilities}}});
}

inline auto MakeGamma(int states, int columns, Table shapes, Table rates) {
  return MakeFamily("gamma", {states, columns, {{"shapes", shapes}, {"rates", rates}}});
}

enum class ScoreScale { kLog, kProbability };

inline auto MakeScores(int states, ScoreScale scale) {
  const char* name = scale == ScoreScale::kLog ? "LOG" : "PROBABILITY";
  return MakeFamily("scores", {states, states, {}, {{"scale", name}}});
}

// A mixture if it has weights.
struct GaussianParameters {
  int states = 0;
  int components = 1;
  int columns = 0;
  Table weights = {}, means = {}, variances = {}, covariances = {};
};

inline auto MakeGaussian(const GaussianParameters& given) {
  return MakeFamily(given.weights.empty() ? "gaussian" : "gaussian_mixture",
                    {given.states,
                     given.columns,
                     {{"weights", given.weights},
                      {"means", given.means},
                      {"variances", given.variances},
                      {"covariances", given.covariances}}});
}

}  // namespace viterbi::engine
