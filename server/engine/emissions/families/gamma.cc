#include <algorithm>
#include <cmath>
#include <vector>

#include "server/engine/emissions/counts.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/engine/emissions/families/gamma.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "server/engine/emissions/formula-inl.h"

HWY_BEFORE_NAMESPACE();
namespace viterbi::engine::HWY_NAMESPACE {

constexpr Domain kWithZero{0, kLargestObservation, false, "a number from 0 to 1e100"};
constexpr Domain kWithoutZero{
    std::numeric_limits<double>::denorm_min(), kLargestObservation, false,
    "above 0 and at most 1e100 (at 0, a gamma shape below 1 has infinite density)"};

// The sum over columns of (a - 1) log x - b x + a log b - log Γ(a), for shape a and rate b. For a
// large shape that is computed as a log(b x / a) - (b x - a) - log x + a constant.
class Gamma : public FormulaEmitter<Gamma> {
 public:
  explicit Gamma(const Parameters& given)
      : FormulaEmitter(given.rows, given.columns, kWithZero, 3 * given.columns,
                       /*derived=*/given.columns) {
    const std::span<const double> shapes = given["shapes"], rates = given["rates"];
    std::vector<Domain> domains(columns(), kWithZero);
    for (size_t i = 0; i < shapes.size(); ++i) {
      const int state = i / columns(), column = i % columns();
      const double shape = shapes[i];
      // a log a - a - log Γ(a)
      double constant = StirlingRemainder(shape) + std::log(shape);
      if (shape < kLargeCount) constant += shape * (1 + std::log(rates[i]) - std::log(shape));
      parameter(state, 3 * column) = shape;
      parameter(state, 3 * column + 1) = rates[i];
      parameter(state, 3 * column + 2) = constant;
      if (shape < 1) domains[column] = kWithoutZero;
    }
    set_domains(std::move(domains));
  }

  bool EveryStateCanEmit(const double* values) const override {
    return std::count(values, values + columns(), 0.0) == 0;
  }

  void Derive(Strided<const double> values, Strided<double> derived) const {
    for (int column = 0; column < columns(); ++column) derived[column] = std::log(values[column]);
  }

  void Draw(std::span<const double> own, Random& random, double* values) const {
    for (int column = 0; column < columns(); ++column) {
      values[column] = random.Gamma(own[3 * column]) / own[3 * column + 1];
    }
  }

  template <class In>
  HWY_INLINE Vec Score(const In& in) const {
    Vec sum = Splat(0);
    for (int column = 0; column < columns(); ++column) {
      const Vec x = in.value(column), log_x = in.derived(column);
      const Vec shape = in.parameter(3 * column), rate = in.parameter(3 * column + 1);
      Vec term = hn::NegMulAdd(rate, x, TimesLog(shape - Splat(1), log_x));
      const Mask large = hn::And(shape >= Splat(kLargeCount), x > Splat(0));
      if (HWY_UNLIKELY(Any(large))) {
        const Vec excess = hn::MulSub(rate, x, shape);
        term = hn::IfThenElse(large, TimesLogRatio(shape, rate * x, excess) - excess - log_x, term);
      }
      sum = sum + in.IfObserved(column, term + in.parameter(3 * column + 2));
    }
    return sum;
  }
};

std::unique_ptr<const Emitter> MakeGamma(const Parameters& given) {
  return std::make_unique<Gamma>(given);
}

}  // namespace viterbi::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace viterbi::engine::families {

HWY_EXPORT(MakeGamma);

Family gamma() {
  return {.rules = {{"shapes", "PD", ParameterRange::kPositive},
                    {"rates", "PD", ParameterRange::kPositive}},
          .make = [](const Parameters& given) { return HWY_DYNAMIC_DISPATCH(MakeGamma)(given); }};
}

}  // namespace viterbi::engine::families
#endif
