#pragma once

#include "server/engine/numeric/grid.h"
#include "server/engine/numeric/types.h"

// The forward and backward algorithms work on padded rows of weights. Plain numbers are quick, but
// underflow for a state that falls far behind and may yet win. So an entry above 0 is the weight
// itself, and one below 0 is the log of a weight under about 1e-121; kImpossible is a weight of 0.

namespace viterbi::engine {

// The search's own step on a row of logs: row[k] += scores[k]; then the largest entry is moved out
// of the row and into `total`. False if every state is impossible. `stride` is the padded length.
bool AddScoresToRow(const double* scores, int stride, double* row, ExactSum& total);

// The lowest state at the top of such a row.
StateId LeaderOfRow(const double* row);

// Sets every state's weight to 1.
void FillWithOnes(int states, double* row);

// next[k] = row[k] exp(scores[k]); then a common factor is taken out to leave the largest weight in
// [1, 2), and its log is added to `total`. False if every weight is 0.
bool MultiplyAndRescale(const double* scores, int states, const double* row, double* next,
                        ExactSum& total);

// shares[k] = a[k] b[k] / the sum of these, as plain numbers. Some product must be above 0. A null
// `b` stands for ones, and `a` must then come from MultiplyAndRescale.
//
// A share under 1e-60 may come out as 0, and b[k] then becomes a weight of 0 too. Otherwise, on the
// way back, an outlier that suits such a state would round away the differences between the rest.
void Normalize(const double* a, double* b, int states, double* shares);

}  // namespace viterbi::engine
