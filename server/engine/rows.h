#pragma once

#include "server/engine/grid.h"

// Operations on rows of log scores, for callers that hold no vector code. `stride` is the padded
// length.

namespace viterbi::engine {

// row[k] += scores[k]; then the largest entry is moved out of the row and into `total`.
// False if every state is impossible.
bool AddScoresToRow(const double* scores, int stride, double* row, ExactSum& total);

// shares[k] = exp(row[k]) / the sum of these. The row's largest entry must be 0. Returns the sum.
double ToShares(const double* row, int stride, double* shares);

}  // namespace viterbi::engine
