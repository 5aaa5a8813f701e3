#include "server/engine/sum_kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/engine/sum_kernel.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "server/engine/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace viterbi::engine::HWY_NAMESPACE {

// About exp(kNegligibleLog + 50): in a larger sum, the terms that ExpOf drops do not show.
constexpr double kSafeSum = 1e-126;

void ScaleSumTerms(const SumTerms& terms, int group) {
  for (int lane = 0; lane < kGroup; lane += kLanes) {
    const int64_t first = terms.starts[group] * kGroup + lane;
    const int64_t end = terms.starts[group + 1] * kGroup;
    Vec scale = Splat(kImpossible);
    for (int64_t i = first; i < end; i += kGroup)
      scale = hn::Max(scale, Read(terms.log_weights + i));
    Write(scale, terms.log_scales + group * kGroup + lane);
    for (int64_t i = first; i < end; i += kGroup) {
      Write(ExpOf(Read(terms.log_weights + i) - scale), terms.weights + i);
    }
  }
}

// Replaces the `doubtful` lanes of `sum` by the same sum, done in logs.
HWY_INLINE Vec SumInLogs(const SumTerms& terms, int group, int lane, const double* row,
                         Mask doubtful, Vec sum) {
  const int64_t first = terms.starts[group], end = terms.starts[group + 1];
  const double* log_weights = terms.log_weights + lane;
  Vec largest = Splat(kImpossible);
  for (int64_t i = first; i < end; ++i) {
    largest = hn::Max(largest, Splat(row[terms.sources[i]]) + Read(log_weights + i * kGroup));
  }
  // Most such states are simply dead.
  if (!Any(hn::And(doubtful, largest > Splat(kImpossible)))) return sum;
  Vec shares = Splat(0);
  for (int64_t i = first; i < end; ++i) {
    const Vec gap = Splat(row[terms.sources[i]]) + Read(log_weights + i * kGroup) - largest;
    if (Any(gap > Splat(-50))) shares = shares + ExpOf(gap);
  }
  return hn::IfThenElse(doubtful, largest + LogOf(shares), sum);
}

void SumOverTerms(const SumTerms& terms, const double* row, double* next, double* scratch) {
  const int stride = terms.groups * kGroup;
  double* logs = scratch;
  double* shares = scratch + stride;
  for (int k = 0; k < stride; k += kLanes) {
    Write(Read(row + k), logs + k);
    Write(ExpOf(Read(row + k)), shares + k);
  }
  for (int group = 0; group < terms.groups; ++group) {
    for (int lane = 0; lane < kGroup; lane += kLanes) {
      const double* weights = terms.weights + lane;
      const int64_t end = terms.starts[group + 1];
      int64_t i = terms.starts[group];
      // Several sums hide the latency of each.
      constexpr int kSums = 4;
      Vec sums[kSums] = {Splat(0), Splat(0), Splat(0), Splat(0)};
      for (; i + kSums <= end; i += kSums) {
#pragma GCC unroll 4
        for (int s = 0; s < kSums; ++s) {
          sums[s] = hn::MulAdd(Splat(shares[terms.sources[i + s]]),
                               Read(weights + (i + s) * kGroup), sums[s]);
        }
      }
      for (; i < end; ++i) {
        sums[0] = hn::MulAdd(Splat(shares[terms.sources[i]]), Read(weights + i * kGroup), sums[0]);
      }
      const Vec sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
      const Vec scale = Read(terms.log_scales + group * kGroup + lane);
      Vec log_sum = LogOf(sum) + scale;
      const Mask doubtful = hn::And(sum<Splat(kSafeSum), scale> Splat(kImpossible));
      if (Any(doubtful)) log_sum = SumInLogs(terms, group, lane, logs, doubtful, log_sum);
      Write(log_sum, next + group * kGroup + lane);
    }
  }
}

}  // namespace viterbi::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace viterbi::engine {

HWY_EXPORT(ScaleSumTerms);
HWY_EXPORT(SumOverTerms);

void ScaleSumTerms(const SumTerms& terms, int group) {
  HWY_DYNAMIC_DISPATCH(ScaleSumTerms)(terms, group);
}

void SumOverTerms(const SumTerms& terms, const double* row, double* next, double* scratch) {
  HWY_DYNAMIC_DISPATCH(SumOverTerms)(terms, row, next, scratch);
}

}  // namespace viterbi::engine
#endif
