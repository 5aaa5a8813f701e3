// What a Gaussian and a mixture of them share. Compiled once per Highway target.
#if defined(VITERBI_ENGINE_GAUSSIAN_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef VITERBI_ENGINE_GAUSSIAN_INL_H_
#undef VITERBI_ENGINE_GAUSSIAN_INL_H_
#else
#define VITERBI_ENGINE_GAUSSIAN_INL_H_
#endif

#include <cmath>
#include <vector>

#include "server/engine/emissions/formula-inl.h"
#include "server/engine/emissions/full_covariance-inl.h"

HWY_BEFORE_NAMESPACE();
namespace viterbi::engine::HWY_NAMESPACE {

// Each of the two forms, Diagonal and Full, lists a component's parameters, the log of its constant
// factor first, and scores or draws an observation from those at `first`. Both subtract the mean
// before anything else: expanding the square would cancel on prices and timestamps.

// kColumns is the number of columns, or 0 if it is known only at run time.
template <int kColumns>
struct Diagonal {
  static size_t Count(size_t columns) { return 1 + 3 * columns; }
  static size_t Temporaries(size_t /*columns*/, bool /*any_missing*/) { return 0; }

  // Per column: the mean, and 1 / sqrt(2 variance). Then each column's share of the constant.
  static std::vector<double> List(const Parameters& given, size_t component) {
    const std::span<const double> means = given["means"], variances = given["variances"];
    std::vector<double> list(Count(given.columns));
    for (int column = 0; column < given.columns; ++column) {
      const size_t index = component * given.columns + column;
      const double constant = -kLogRootTwoPi - 0.5 * std::log(variances[index]);
      list[0] += constant;
      list[1 + 2 * column] = means[index];
      list[2 + 2 * column] = std::sqrt(0.5) / std::sqrt(variances[index]);
      list[1 + 2 * given.columns + column] = constant;
    }
    return list;
  }

  static void Draw(const double* first, int columns, Random& random, double* values) {
    for (int column = 0; column < columns; ++column) {
      values[column] =
          first[1 + 2 * column] + random.Normal() * std::sqrt(0.5) / first[2 + 2 * column];
    }
  }

  template <class In>
  static HWY_INLINE Vec Score(const In& in, int columns, size_t first) {
    if (kColumns != 0) columns = kColumns;
    Vec sum = in.parameter(first);
    for (int column = 0; column < columns; ++column) {
      const Vec z = (in.value(column) - in.parameter(first + 1 + 2 * column)) *
                    in.parameter(first + 2 + 2 * column);
      const Vec with_column = hn::NegMulAdd(z, z, sum);
      if constexpr (In::kMayBeMissing) {
        const Vec without = sum - in.parameter(first + 1 + 2 * columns + column);
        sum = hn::IfThenElse(hn::IsNaN(in.value(column)), without, with_column);
      } else {
        sum = with_column;
      }
    }
    return sum;
  }
};

inline constexpr Domain kGaussianDomain{-kLargestObservation, kLargestObservation, false,
                                        "a finite number, at most 1e100 in size"};

}  // namespace viterbi::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
