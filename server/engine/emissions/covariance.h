#pragma once

#include <span>
#include <vector>

namespace viterbi::engine {

// For a symmetric matrix L Lᵀ with L lower triangular: the lower triangle of L's inverse, row by
// row. Empty if the matrix is not positive definite.
std::vector<double> InverseCholeskyFactor(int columns, std::span<const double> matrix);

inline bool IsPositiveDefinite(int columns, std::span<const double> matrix) {
  return !InverseCholeskyFactor(columns, matrix).empty();
}

// The lower triangle of Wᵀ W, given that of W. For InverseCholeskyFactor, the matrix's inverse.
std::vector<double> Gram(int columns, std::span<const double> triangle);

}  // namespace viterbi::engine
