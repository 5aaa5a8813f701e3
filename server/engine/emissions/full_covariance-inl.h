// A Gaussian with correlated columns. Compiled once per Highway target.
#if defined(VITERBI_ENGINE_FULL_COVARIANCE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef VITERBI_ENGINE_FULL_COVARIANCE_INL_H_
#undef VITERBI_ENGINE_FULL_COVARIANCE_INL_H_
#else
#define VITERBI_ENGINE_FULL_COVARIANCE_INL_H_
#endif

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "server/engine/emissions/cholesky-inl.h"
#include "server/engine/emissions/covariance.h"
#include "server/engine/emissions/family.h"
#include "server/engine/numeric/random.h"

HWY_BEFORE_NAMESPACE();
namespace viterbi::engine::HWY_NAMESPACE {

// log(2π) / 2
inline constexpr double kLogRootTwoPi = 0.9189385332046727418;

// One of gaussian-inl.h's two forms. With columns missing it factorises a matrix at each step, over
// the observed columns or the missing ones, whichever are fewer.
class Full {
 public:
  static size_t Count(size_t columns) { return Places(0, columns).end; }
  static size_t Temporaries(size_t columns, bool any_missing) {
    return columns + (any_missing ? columns + PartialCholesky::Temporaries(columns) : 0);
  }

  // In the order of Places.
  static std::vector<double> List(const Parameters& given, size_t component) {
    const size_t columns = given.columns;
    const auto means = given["means"].subspan(component * columns, columns);
    const auto matrix =
        given["covariances"].subspan(component * columns * columns, columns * columns);
    const std::vector<double> factor = InverseCholeskyFactor(columns, matrix);
    const std::vector<double> inverse = Gram(columns, factor);
    std::vector<double> list(1);
    bool near_singular = false;
    for (size_t row = 0; row < columns; ++row) {
      const size_t diagonal = Triangle(row) + row;
      list[0] += std::log(factor[diagonal]) - kLogRootTwoPi;
      list.push_back(means[row]);
      near_singular |= !(inverse[diagonal] * matrix[row * columns + row] < kLargestInflation);
    }
    for (const double entry : factor) list.push_back(entry * std::sqrt(0.5));
    for (size_t row = 0; row < columns; ++row) {
      for (size_t i = 0; i <= row; ++i) list.push_back(matrix[i * columns + row]);
    }
    list.insert(list.end(), inverse.begin(), inverse.end());
    list.push_back(near_singular ? 1 : 0);
    return list;
  }

  // Undoes the whitening of independent noise, by forward substitution.
  static void Draw(const double* first, int columns, Random& random, double* values) {
    const Places places(0, columns);
    for (int row = 0; row < columns; ++row) {
      const double* factor = first + places.whitening + Triangle(row);
      const double earlier = std::inner_product(values, values + row, factor, 0.0);
      values[row] = (random.Normal() * std::sqrt(0.5) - earlier) / factor[row];
    }
    for (int row = 0; row < columns; ++row) values[row] += first[places.means + row];
  }

  template <class In>
  static HWY_INLINE Vec Score(const In& in, int columns, size_t first) {
    if constexpr (In::kMayBeMissing) {
      return WithGaps(in, columns, Places(first, columns));
    } else {
      return Unrolled<8>(in, columns, first);
    }
  }

 private:
  // The inverse loses about as many digits as the other columns explain of one column's variance.
  static constexpr double kLargestInflation = 1e5;
  // Up to here, factorising every column is as quick.
  static constexpr int kFewColumns = 6;

  // Where each parameter of a component lies. Matrices are lower triangles.
  struct Places {
    Places(size_t first, size_t columns)
        : constant(first),
          means(first + 1),
          whitening(means + columns),
          covariance(whitening + Triangle(columns)),
          inverse(covariance + Triangle(columns)),
          near_singular(inverse + Triangle(columns)),
          end(near_singular + 1) {}

    // `whitening` is the inverse Cholesky factor over sqrt(2). `near_singular` is 0 or 1.
    size_t constant, means, whitening, covariance, inverse, near_singular, end;
  };

  // The loops over a small triangle are too short to run well, so each size has its own code.
  template <int kColumns, class In>
  static HWY_INLINE Vec Unrolled(const In& in, int columns, size_t first) {
    if constexpr (kColumns == 1) {
      const Places places(first, columns);
      Vec* centred = reinterpret_cast<Vec*>(in.temporaries);
      for (int i = 0; i < columns; ++i) centred[i] = in.value(i) - in.parameter(places.means + i);
      return Complete<0>(in, columns, places, centred);
    } else {
      if (columns != kColumns) return Unrolled<kColumns - 1>(in, columns, first);
      const Places places(first, kColumns);
      Vec centred[kColumns];
#pragma GCC unroll 8
      for (int i = 0; i < kColumns; ++i) centred[i] = in.value(i) - in.parameter(places.means + i);
      return Complete<kColumns>(in, kColumns, places, centred);
    }
  }

  // The density of a value in every column. kColumns is `columns` or 0.
  template <int kColumns, class In>
  static HWY_INLINE Vec Complete(const In& in, int columns, const Places& places,
                                 const Vec* centred) {
    size_t factor = places.whitening;
    Vec sum = in.parameter(places.constant);
    const auto add_row = [&](int row) HWY_ATTR __attribute__((always_inline)) {
      Vec z = centred[row] * in.parameter(factor + row);
#pragma GCC unroll 8
      for (int i = 0; i < row; ++i) z = hn::MulAdd(centred[i], in.parameter(factor + i), z);
      factor += row + 1;
      sum = hn::NegMulAdd(z, z, sum);
    };
#pragma GCC unroll 8
    for (int row = 0; row < kColumns; ++row) add_row(row);
    for (int row = kColumns; row < columns; ++row) add_row(row);
    return sum;
  }

  // Each lane takes the way that its own step and state call for.
  template <class In>
  static HWY_NOINLINE Vec WithGaps(const In& in, int columns, const Places& places) {
    Vec* centred = reinterpret_cast<Vec*>(in.temporaries);
    Vec observed = Splat(0);
    for (int i = 0; i < columns; ++i) {
      centred[i] = in.IfObserved(i, in.value(i) - in.parameter(places.means + i));
      observed = observed + in.IfObserved(i, Splat(1));
    }
    const Mask inverse_is_no_use = hn::Or(in.parameter(places.near_singular) > Splat(0),
                                          observed <= Splat(std::max(columns / 2, kFewColumns)));
    const Mask by_observed = hn::And(observed < Splat(columns), inverse_is_no_use);
    const Mask by_missing = hn::Not(by_observed);
    Vec score = Splat(0);
    if (Any(by_observed)) {
      score =
          ByObserved(in, columns, places, by_observed, centred) - observed * Splat(kLogRootTwoPi);
    }
    if (Any(by_missing)) {
      const Vec restored = (Splat(columns) - observed) * Splat(kLogRootTwoPi);
      score = hn::IfThenElse(by_missing,
                             ByMissing(in, columns, places, by_missing, centred) + restored, score);
    }
    return score;
  }

  // Both ways leave out the factors of sqrt(2π) that depend on what is missing.

  // The observed columns are a Gaussian of their own.
  template <class In>
  static HWY_INLINE Vec ByObserved(const In& in, int columns, const Places& places, Mask lanes,
                                   Vec* centred) {
    Vec* whitened = centred + columns;
    const PartialCholesky cholesky(
        columns, [&](size_t i) HWY_ATTR { return in.parameter(places.covariance + i); },
        [&](int column) HWY_ATTR { return hn::AndNot(hn::IsNaN(in.value(column)), lanes); },
        whitened + columns);
    for (int i = 0; i < cholesky.size(); ++i) whitened[i] = centred[cholesky.column(i)];
    cholesky.Solve(whitened);
    Vec sum = cholesky.log_determinant() * Splat(-0.5);
    for (int i = 0; i < cholesky.size(); ++i) {
      sum = hn::NegMulAdd(whitened[i] * Splat(0.5), whitened[i], sum);
    }
    return sum;
  }

  // p(observed) = p(observed, missing) / p(missing | observed), taken at the likeliest missing
  // values. Those are a maximum, so an error in them hardly shows. Overwrites `centred`.
  template <class In>
  static HWY_INLINE Vec ByMissing(const In& in, int columns, const Places& places, Mask lanes,
                                  Vec* centred) {
    Vec* likeliest = centred + columns;
    const auto inverse = [&](size_t i) HWY_ATTR { return in.parameter(places.inverse + i); };
    const PartialCholesky cholesky(
        columns, inverse,
        [&](int column) HWY_ATTR { return hn::And(hn::IsNaN(in.value(column)), lanes); },
        likeliest + columns);
    for (int i = 0; i < cholesky.size(); ++i) {
      const int row = cholesky.column(i);
      Vec pull = Splat(0);
      for (int column = 0; column < columns; ++column) {
        const Vec entry = inverse(Triangle(std::max(row, column)) + std::min(row, column));
        pull = hn::NegMulAdd(entry, centred[column], pull);
      }
      likeliest[i] = pull;
    }
    cholesky.Solve(likeliest);
    cholesky.SolveTransposed(likeliest);
    for (int i = 0; i < cholesky.size(); ++i) {
      Vec& value = centred[cholesky.column(i)];
      value = hn::IfThenElse(hn::IsNaN(in.value(cholesky.column(i))), likeliest[i], value);
    }
    return hn::NegMulAdd(cholesky.log_determinant(), Splat(0.5),
                         Complete<0>(in, columns, places, centred));
  }
};

}  // namespace viterbi::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
