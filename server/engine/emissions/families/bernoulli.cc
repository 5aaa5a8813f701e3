#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/engine/emissions/families/bernoulli.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "server/engine/emissions/formula-inl.h"

HWY_BEFORE_NAMESPACE();
namespace viterbi::engine::HWY_NAMESPACE {

// The sum over columns of log p for a 1, and of log(1 - p) for a 0.
class Bernoulli : public FormulaEmitter<Bernoulli> {
 public:
  explicit Bernoulli(const Parameters& given)
      : FormulaEmitter(given.rows, given.columns, {0, 1, true, "0 or 1"}, 2 * given.columns) {
    const double* probability = given["probabilities"].data();
    for (int state = 0; state < states(); ++state) {
      for (int column = 0; column < columns(); ++column, ++probability) {
        parameter(state, 2 * column) = std::log1p(-*probability);
        parameter(state, 2 * column + 1) = std::log(*probability);
      }
    }
  }

  void Draw(std::span<const double> own, Random& random, double* values) const {
    for (int column = 0; column < columns(); ++column) {
      values[column] = random.Uniform() < std::exp(own[2 * column + 1]) ? 1 : 0;
    }
  }

  template <class In>
  HWY_INLINE Vec Score(const In& in) const {
    Vec sum = Splat(0);
    for (int column = 0; column < columns(); ++column) {
      const Vec term = hn::IfThenElse(in.value(column) == Splat(0), in.parameter(2 * column),
                                      in.parameter(2 * column + 1));
      sum = sum + in.IfObserved(column, term);
    }
    return sum;
  }
};

std::unique_ptr<const Emitter> MakeBernoulli(const Parameters& given) {
  return std::make_unique<Bernoulli>(given);
}

}  // namespace viterbi::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace viterbi::engine::families {

HWY_EXPORT(MakeBernoulli);

Family bernoulli() {
  return {
      .rules = {{"probabilities", "PD", ParameterRange::kUnitInterval}},
      .make = [](const Parameters& given) { return HWY_DYNAMIC_DISPATCH(MakeBernoulli)(given); },
      .column_kind = ColumnKind::kBit};
}

}  // namespace viterbi::engine::families
#endif
