// The encoding of weight rows; see weight_rows.h. Compiled once per Highway target.
#if defined(VITERBI_ENGINE_WEIGHTS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef VITERBI_ENGINE_WEIGHTS_INL_H_
#undef VITERBI_ENGINE_WEIGHTS_INL_H_
#else
#define VITERBI_ENGINE_WEIGHTS_INL_H_
#endif

#include "server/engine/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace viterbi::engine::HWY_NAMESPACE {

// Weights from about here down are held as logs.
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
