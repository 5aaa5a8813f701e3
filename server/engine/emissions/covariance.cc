#include "server/engine/emissions/covariance.h"

#include <Eigen/Cholesky>

namespace viterbi::engine {

std::vector<double> InverseCholeskyFactor(int columns, std::span<const double> matrix) {
  const Eigen::LLT<Eigen::MatrixXd> cholesky(
      Eigen::Map<const Eigen::MatrixXd>(matrix.data(), columns, columns));
  if (cholesky.info() != Eigen::Success) return {};
  // A pivot lost in the rounding of its own variance marks a singular matrix that passed by luck.
  for (size_t i = 0; i < static_cast<size_t>(columns); ++i) {
    const double pivot = cholesky.matrixLLT()(i, i);
    if (!(pivot * pivot > 1e-15 * matrix[i * columns + i])) return {};
  }
  Eigen::MatrixXd inverse = Eigen::MatrixXd::Identity(columns, columns);
  cholesky.matrixL().solveInPlace(inverse);
  std::vector<double> triangle;
  for (int row = 0; row < columns; ++row) {
    for (int column = 0; column <= row; ++column) triangle.push_back(inverse(row, column));
  }
  return triangle;
}

std::vector<double> Gram(int columns, std::span<const double> triangle) {
  std::vector<double> gram(triangle.size());
  const double* row = triangle.data();
  for (int length = 1; length <= columns; row += length++) {
    double* to = gram.data();
    for (int i = 0; i < length; to += ++i) {
      Eigen::Map<Eigen::VectorXd>(to, i + 1) +=
          row[i] * Eigen::Map<const Eigen::VectorXd>(row, i + 1);
    }
  }
  return gram;
}

}  // namespace viterbi::engine
