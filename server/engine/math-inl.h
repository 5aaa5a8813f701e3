// Vector logs and exponentials that know about impossible values. Compiled once per target.
#if defined(VITERBI_ENGINE_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef VITERBI_ENGINE_MATH_INL_H_
#undef VITERBI_ENGINE_MATH_INL_H_
#else
#define VITERBI_ENGINE_MATH_INL_H_
#endif

#include "hwy/contrib/math/math-inl.h"
#include "server/engine/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace viterbi::engine::HWY_NAMESPACE {

// The product of two values above exp of this is no subnormal, which some CPUs take slowly.
inline constexpr double kNegligibleLog = -340;

// log 0 is kImpossible.
HWY_INLINE Vec LogOf(Vec value) {
  return hn::IfThenElse(value == Splat(0), Splat(kImpossible), hn::Log(kDoubles, value));
}

// 0 for NaN, and below `floor`.
HWY_INLINE Vec ExpOf(Vec value, double floor = kNegligibleLog) {
  const Mask counts = value > Splat(floor);
  return hn::IfThenElseZero(counts, hn::Exp(kDoubles, hn::IfThenElseZero(counts, value)));
}

}  // namespace viterbi::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
