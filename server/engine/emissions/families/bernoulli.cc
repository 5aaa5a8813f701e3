#include "server/engine/emissions/families/bernoulli.h"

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
  Bernoulli(int states, int columns, std::span<const double> probabilities)
      : FormulaEmitter(states, columns, {0, 1, true, "0 or 1"}, 2 * columns) {
    const double* probability = probabilities.data();
    for (int state = 0; state < states; ++state) {
      for (int column = 0; column < columns; ++column, ++probability) {
        parameter(state, 2 * column) = std::log1p(-*probability);
        parameter(state, 2 * column + 1) = std::log(*probability);
      }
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

std::unique_ptr<const Emitter> MakeBernoulli(int states, int columns,
                                             std::span<const double> probabilities) {
  return std::make_unique<Bernoulli>(states, columns, probabilities);
}

}  // namespace viterbi::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace viterbi::engine {

HWY_EXPORT(MakeBernoulli);

std::unique_ptr<const Emitter> MakeBernoulli(int states, int columns,
                                             std::span<const double> probabilities) {
  return HWY_DYNAMIC_DISPATCH(MakeBernoulli)(states, columns, probabilities);
}

}  // namespace viterbi::engine
#endif
