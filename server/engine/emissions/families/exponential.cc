#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/engine/emissions/families/exponential.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "server/engine/emissions/formula-inl.h"

HWY_BEFORE_NAMESPACE();
namespace viterbi::engine::HWY_NAMESPACE {

// The sum over columns of log rate - rate x.
class Exponential : public FormulaEmitter<Exponential> {
 public:
  explicit Exponential(const Parameters& given)
      : FormulaEmitter(given.rows, given.columns,
                       {0, kLargestObservation, false, "a number from 0 to 1e100"},
                       2 * given.columns) {
    const double* rate = given["rates"].data();
    for (int state = 0; state < states(); ++state) {
      for (int column = 0; column < columns(); ++column, ++rate) {
        parameter(state, 2 * column) = *rate;
        parameter(state, 2 * column + 1) = std::log(*rate);
      }
    }
  }

  bool EveryStateCanEmit(const double* /*values*/) const override { return true; }

  void Draw(std::span<const double> own, Random& random, double* values) const {
    for (int column = 0; column < columns(); ++column) {
      values[column] = random.Gamma(1) / own[2 * column];
    }
  }

  template <class In>
  HWY_INLINE Vec Score(const In& in) const {
    Vec sum = Splat(0);
    for (int column = 0; column < columns(); ++column) {
      const Vec term =
          hn::NegMulAdd(in.parameter(2 * column), in.value(column), in.parameter(2 * column + 1));
      sum = sum + in.IfObserved(column, term);
    }
    return sum;
  }
};

std::unique_ptr<const Emitter> MakeExponential(const Parameters& given) {
  return std::make_unique<Exponential>(given);
}

}  // namespace viterbi::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace viterbi::engine::families {

HWY_EXPORT(MakeExponential);

Family exponential() {
  return {
      .rules = {{"rates", "PD", ParameterRange::kPositive}},
      .make = [](const Parameters& given) { return HWY_DYNAMIC_DISPATCH(MakeExponential)(given); }};
}

}  // namespace viterbi::engine::families
#endif
