#pragma once

#include "server/engine/grid.h"

namespace viterbi::engine {

// row[k] += scores[k]; then the largest entry is moved out of the row and into `total`.
// False if every state is impossible. `stride` is the padded length.
bool AddScoresToRow(const double* scores, int stride, double* row, ExactSum& total);

}  // namespace viterbi::engine
