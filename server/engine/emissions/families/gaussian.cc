#include "server/engine/emissions/families/gaussian.h"

#include <cmath>
#include <vector>

#include "server/engine/emissions/covariance.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/engine/emissions/families/gaussian.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "server/engine/emissions/formula-inl.h"
#include "server/engine/emissions/full_covariance-inl.h"

HWY_BEFORE_NAMESPACE();
namespace viterbi::engine::HWY_NAMESPACE {

// Each of the two forms, Diagonal and Full, lists a component's parameters, the log of its constant
// factor first, and scores an observation from those at `first`. Both subtract the mean before
// anything else: expanding the square would cancel on prices and timestamps.

// kColumns is the number of columns, or 0 if it is known only at run time.
template <int kColumns>
struct Diagonal {
  static size_t Count(size_t columns) { return 1 + 3 * columns; }
  static size_t Temporaries(size_t /*columns*/, bool /*any_missing*/) { return 0; }

  // Per column: the mean, and 1 / sqrt(2 variance). Then each column's share of the constant.
  static std::vector<double> Parameters(const GaussianParameters& given, size_t component) {
    std::vector<double> list(Count(given.columns));
    for (int column = 0; column < given.columns; ++column) {
      const size_t index = component * given.columns + column;
      const double constant = -kLogRootTwoPi - 0.5 * std::log(given.variances[index]);
      list[0] += constant;
      list[1 + 2 * column] = given.means[index];
      list[2 + 2 * column] = std::sqrt(0.5) / std::sqrt(given.variances[index]);
      list[1 + 2 * given.columns + column] = constant;
    }
    return list;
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

constexpr Domain kDomain{-kLargestObservation, kLargestObservation, false,
                         "a finite number, at most 1e100 in size"};

template <class Form>
class Gaussian : public FormulaEmitter<Gaussian<Form>> {
 public:
  explicit Gaussian(const GaussianParameters& given)
      : FormulaEmitter<Gaussian>(given.states, given.columns, kDomain, Form::Count(given.columns)) {
    for (int state = 0; state < given.states; ++state) {
      size_t index = 0;
      for (const double value : Form::Parameters(given, state)) {
        this->parameter(state, index++) = value;
      }
    }
  }

  bool EveryStateCanEmit(const double* /*values*/) const override { return true; }

  size_t temporary_vectors(bool any_missing) const {
    return Form::Temporaries(this->columns(), any_missing);
  }

  template <class In>
  HWY_INLINE Vec Score(const In& in) const {
    return Form::Score(in, this->columns(), 0);
  }
};

// The log of the weighted sum of the components' densities.
template <class Form>
class Mixture : public FormulaEmitter<Mixture<Form>> {
 public:
  explicit Mixture(const GaussianParameters& given)
      : FormulaEmitter<Mixture>(given.states, given.columns, kDomain,
                                given.components * (1 + Form::Count(given.columns))),
        components_(given.components) {
    size_t component = 0;
    for (int state = 0; state < given.states; ++state) {
      size_t index = 0;
      for (int i = 0; i < components_; ++i, ++component) {
        this->parameter(state, index++) = std::log(given.weights[component]);
        for (const double value : Form::Parameters(given, component)) {
          this->parameter(state, index++) = value;
        }
      }
    }
  }

  bool EveryStateCanEmit(const double* /*values*/) const override { return true; }

  size_t temporary_vectors(bool any_missing) const {
    return components_ + Form::Temporaries(this->columns(), any_missing);
  }

  template <class In>
  HWY_INLINE Vec Score(In in) const {
    double* terms = in.temporaries;
    in.temporaries += components_ * kGroup;
    const size_t each = 1 + Form::Count(this->columns());
    Vec largest = Splat(kImpossible);
    for (int i = 0; i < components_; ++i) {
      const Vec term = in.parameter(i * each) + Form::Score(in, this->columns(), i * each + 1);
      Write(term, terms + i * kGroup);
      largest = hn::Max(largest, term);
    }
    Vec sum = Splat(0);
    for (int i = 0; i < components_; ++i) sum = sum + ExpOf(Read(terms + i * kGroup) - largest);
    return largest + LogOf(sum);
  }

 private:
  int components_;
};

std::unique_ptr<const Emitter> MakeGaussian(const GaussianParameters& given) {
  const bool full = given.variances.empty();
  if (!given.weights.empty()) {
    if (full) return std::make_unique<Mixture<Full>>(given);
    return std::make_unique<Mixture<Diagonal<0>>>(given);
  }
  if (full) return std::make_unique<Gaussian<Full>>(given);
  if (given.columns == 1) return std::make_unique<Gaussian<Diagonal<1>>>(given);
  return std::make_unique<Gaussian<Diagonal<0>>>(given);
}

}  // namespace viterbi::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace viterbi::engine {

HWY_EXPORT(MakeGaussian);

std::unique_ptr<const Emitter> MakeGaussian(const GaussianParameters& parameters) {
  return HWY_DYNAMIC_DISPATCH(MakeGaussian)(parameters);
}

bool IsPositiveDefinite(int columns, std::span<const double> matrix) {
  return !InverseCholeskyFactor(columns, matrix).empty();
}

}  // namespace viterbi::engine
#endif
