#pragma once

#include <cstdint>

#include "server/engine/types.h"

// The vector code of SumStep.

namespace viterbi::engine {

// A term takes one source to a group of targets.
struct SumTerms {
  int groups = 0;
  // Group g's terms are those in [starts[g], starts[g + 1]).
  const int64_t* starts = nullptr;
  const StateId* sources = nullptr;
  // [term][kGroup]. `weights` are probabilities, over their target's largest: its scale.
  const double* log_weights = nullptr;
  double* weights = nullptr;
  double* log_scales = nullptr;
};

// Fills in a group's weights and scales.
void ScaleSumTerms(const SumTerms& terms, int group);

// next[j] = log of the sum over i of exp(row[i] + log_weight[i][j]). `scratch` holds two rows, and
// `next` may be `row`.
void SumOverTerms(const SumTerms& terms, const double* row, double* next, double* scratch);

}  // namespace viterbi::engine
