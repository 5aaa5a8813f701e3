#include <cmath>

#include "server/engine/emissions/counts.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/engine/emissions/families/multinomial.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "server/engine/emissions/formula-inl.h"

HWY_BEFORE_NAMESPACE();
namespace viterbi::engine::HWY_NAMESPACE {

// With n trials: log n! plus the sum over columns of x log p - log x!. For a large n that is
// computed as the sum of x log(n p / x) + StirlingRemainder(x), less StirlingRemainder(n).
class Multinomial : public FormulaEmitter<Multinomial> {
 public:
  explicit Multinomial(const Parameters& given)
      : FormulaEmitter(given.rows, given.columns, kCountDomain, 2 * given.columns, /*derived=*/2) {
    const double* probability = given["probabilities"].data();
    for (int state = 0; state < states(); ++state) {
      for (int column = 0; column < columns(); ++column, ++probability) {
        parameter(state, 2 * column) = *probability;
        parameter(state, 2 * column + 1) = std::log(*probability);
      }
    }
  }

  bool IsMissing(const double* values) const override {
    return std::any_of(values, values + columns(), [](double value) { return std::isnan(value); });
  }

  // n, and the terms that are the same in every state.
  void Derive(Strided<const double> values, Strided<double> derived) const {
    double trials = 0;
    for (int column = 0; column < columns(); ++column) trials += values[column];
    double sum = 0;
    if (trials < kLargeCount) {
      sum = LogFactorial(trials);
      for (int column = 0; column < columns(); ++column) sum -= LogFactorial(values[column]);
    } else if (trials >= kLargeCount) {
      sum = -StirlingRemainder(trials);
      for (int column = 0; column < columns(); ++column) sum += StirlingRemainder(values[column]);
    }
    derived[0] = trials;
    derived[1] = sum;
  }

  // The model does not say how many trials there are.
  void Draw(std::span<const double> own, Random& random, double* values) const {
    constexpr int kTrials = 10;
    std::vector<double> sums(columns());
    for (int column = 0; column < columns(); ++column) sums[column] = own[2 * column + 1];
    ToRunningSums(sums);
    std::fill_n(values, columns(), 0);
    for (int trial = 0; trial < kTrials; ++trial) {
      const std::optional<size_t> outcome = random.Pick(sums);
      values[outcome.value_or(0)] += outcome ? 1 : NAN;
    }
  }

  template <class In>
  HWY_INLINE Vec Score(const In& in) const {
    const Vec trials = in.derived(0);
    Vec sum = Splat(0);
    for (int column = 0; column < columns(); ++column) {
      sum = sum + TimesLog(in.value(column), in.parameter(2 * column + 1));
    }
    if (const Mask large = trials >= Splat(kLargeCount); HWY_UNLIKELY(Any(large))) {
      Vec centred = Splat(0);
      for (int column = 0; column < columns(); ++column) {
        const Vec count = in.value(column);
        const Vec chance = in.parameter(2 * column);
        // The product with the leading bits is exact even without a fused multiply-add.
        const Vec head =
            hn::And(chance, hn::BitCast(kDoubles, hn::Set(kWords, ~uint64_t{0} << 32)));
        const Vec excess = hn::MulAdd(trials, chance - head, hn::MulSub(trials, head, count));
        centred = centred + TimesLogRatio(count, trials * chance, excess);
      }
      sum = hn::IfThenElse(large, centred, sum);
    }
    return hn::IfThenZeroElse(hn::IsNaN(trials), sum + in.derived(1));
  }
};

std::unique_ptr<const Emitter> MakeMultinomial(const Parameters& given) {
  return std::make_unique<Multinomial>(given);
}

}  // namespace viterbi::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace viterbi::engine::families {

HWY_EXPORT(MakeMultinomial);

Family multinomial() {
  return {
      .rules = {{"probabilities", "PD", ParameterRange::kNotNegative,
                 "each row holds one state's chances of every outcome"}},
      .make = [](const Parameters& given) { return HWY_DYNAMIC_DISPATCH(MakeMultinomial)(given); }};
}

}  // namespace viterbi::engine::families
#endif
