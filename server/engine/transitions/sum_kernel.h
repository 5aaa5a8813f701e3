#pragma once

#include <cstdint>

#include "server/engine/numeric/types.h"

// The vector code of the sum steps of FixedTransitions.

namespace viterbi::engine {

// A term takes one source to a group of targets.
struct SumTerms {
  int states = 0;
  // Group g's terms are those in [starts[g], starts[g + 1]).
  const int64_t* starts = nullptr;
  const StateId* sources = nullptr;
  // [term][kGroup], less the largest of all.
  const double* log_weights = nullptr;
  const double* weights = nullptr;
};

// weights[i] = exp(log_weights[i]) for whole groups, or 0 where that is negligible.
void Exponentiate(const double* log_weights, int64_t count, double* weights);

// next[j] = the sum over i of row[i] weight[i][j], on rows of weights. `scratch` holds two rows.
void SumOverTerms(const SumTerms& terms, const double* row, double* next, double* scratch);

}  // namespace viterbi::engine
