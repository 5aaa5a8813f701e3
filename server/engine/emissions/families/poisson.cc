#include <cmath>

#include "server/engine/emissions/counts.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/engine/emissions/families/poisson.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "server/engine/emissions/formula-inl.h"

HWY_BEFORE_NAMESPACE();
namespace viterbi::engine::HWY_NAMESPACE {

// The sum over columns of x log rate - rate - log x!. For a large count that is computed as
// x log(rate / x) - (rate - x) + StirlingRemainder(x).
class Poisson : public FormulaEmitter<Poisson> {
 public:
  explicit Poisson(const Parameters& given)
      : FormulaEmitter(given.rows, given.columns, kCountDomain, 2 * given.columns, /*derived=*/1) {
    const double* rate = given["rates"].data();
    for (int state = 0; state < states(); ++state) {
      for (int column = 0; column < columns(); ++column, ++rate) {
        parameter(state, 2 * column) = *rate;
        parameter(state, 2 * column + 1) = std::log(*rate);
      }
    }
  }

  // The terms that are the same in every state.
  void Derive(Strided<const double> values, Strided<double> derived) const {
    double sum = 0;
    for (int column = 0; column < columns(); ++column) {
      const double count = values[column];
      if (count < kLargeCount) sum -= LogFactorial(count);
      if (count >= kLargeCount) sum += StirlingRemainder(count);
    }
    derived[0] = sum;
  }

  void Draw(std::span<const double> own, Random& random, double* values) const {
    for (int column = 0; column < columns(); ++column) {
      values[column] = random.Poisson(own[2 * column]);
    }
  }

  template <class In>
  HWY_INLINE Vec Score(const In& in) const {
    Vec sum = Splat(0);
    for (int column = 0; column < columns(); ++column) {
      const Vec count = in.value(column);
      const Vec rate = in.parameter(2 * column);
      Vec term = TimesLog(count, in.parameter(2 * column + 1)) - rate;
      if (const Mask large = count >= Splat(kLargeCount); HWY_UNLIKELY(Any(large))) {
        const Vec excess = rate - count;
        term = hn::IfThenElse(large, TimesLogRatio(count, rate, excess) - excess, term);
      }
      sum = sum + in.IfObserved(column, term);
    }
    return sum + in.derived(0);
  }
};

std::unique_ptr<const Emitter> MakePoisson(const Parameters& given) {
  return std::make_unique<Poisson>(given);
}

}  // namespace viterbi::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace viterbi::engine::families {

HWY_EXPORT(MakePoisson);

Family poisson() {
  return {.rules = {{"rates", "PD", ParameterRange::kNotNegative}},
          .make = [](const Parameters& given) { return HWY_DYNAMIC_DISPATCH(MakePoisson)(given); }};
}

}  // namespace viterbi::engine::families
#endif
