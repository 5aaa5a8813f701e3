// Vector logs and exponentials that know about impossible values. Compiled once per target.
#if defined(VITERBI_ENGINE_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef VITERBI_ENGINE_MATH_INL_H_
#undef VITERBI_ENGINE_MATH_INL_H_
#else
#define VITERBI_ENGINE_MATH_INL_H_
#endif

#include "hwy/contrib/math/math-inl.h"
#include "server/engine/numeric/simd-inl.h"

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

// In the rows of weight_rows.h, weights from about here down are held as logs.
inline constexpr double kSmallestPlainLog = -280;
inline constexpr double kSmallestPlain = 1e-121;

// Counts a weight that is held as a log as 0.
HWY_INLINE Vec PlainPart(Vec weights) { return hn::Max(weights, Splat(0)); }

HWY_INLINE Vec LogsOfWeights(Vec weights) {
  const Mask plain = weights > Splat(0);
  return Any(plain) ? hn::IfThenElse(plain, hn::Log(kDoubles, hn::Abs(weights)), weights) : weights;
}

HWY_INLINE Vec WeightsOfLogs(Vec logs) {
  const Mask plain = logs > Splat(kSmallestPlainLog);
  return Any(plain) ? hn::IfThenElse(plain, ExpOf(logs), logs) : logs;
}

}  // namespace viterbi::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
