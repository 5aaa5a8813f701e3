#include "server/engine/transitions/sum_kernel.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/engine/transitions/sum_kernel.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "server/engine/numeric/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace viterbi::engine::HWY_NAMESPACE {

// In a sum this large, the terms that are held as logs or were dropped as negligible do not show.
constexpr double kSafeSum = 1e-100;

void Exponentiate(const double* log_weights, int64_t count, double* weights) {
  for (int64_t i = 0; i < count; i += kLanes) Write(ExpOf(Read(log_weights + i)), weights + i);
}

HWY_INLINE Vec PlainSum(const SumTerms& terms, int group, int lane, const double* plain) {
  int64_t count = terms.starts[group + 1] - terms.starts[group];
  const StateId* sources = terms.sources + terms.starts[group];
  const double* weights = terms.weights + terms.starts[group] * kGroup + lane;
  // Several sums hide the latency of each.
  constexpr int kSums = 4;
  Vec sums[kSums] = {Splat(0), Splat(0), Splat(0), Splat(0)};
  for (; count >= kSums; count -= kSums, sources += kSums) {
    // Sources are in order, and mostly consecutive, which spares looking each up.
    const double* run = plain + sources[0];
    if (sources[kSums - 1] - sources[0] != kSums - 1) break;
#pragma GCC unroll 4
    for (int i = 0; i < kSums; ++i, weights += kGroup) {
      sums[i] = hn::MulAdd(Splat(run[i]), Read(weights), sums[i]);
    }
  }
  for (; count > 0; --count, weights += kGroup) {
    const Vec sum = hn::MulAdd(Splat(plain[*sources++]), Read(weights), sums[0]);
    sums[0] = sums[1];
    sums[1] = sum;
  }
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// Replaces the `doubtful` lanes of `sum` by the same sum, done in logs.
HWY_INLINE Vec SumInLogs(const SumTerms& terms, int group, int lane, const double* logs,
                         Mask doubtful, Vec sum) {
  const int64_t first = terms.starts[group], end = terms.starts[group + 1];
  const double* log_weights = terms.log_weights + lane;
  Vec largest = Splat(kImpossible);
  for (int64_t i = first; i < end; ++i) {
    largest = hn::Max(largest, Splat(logs[terms.sources[i]]) + Read(log_weights + i * kGroup));
  }
  largest = hn::IfThenElse(doubtful, largest, Splat(kImpossible));
  // Most such states are simply dead.
  if (!Any(largest > Splat(kImpossible))) return hn::IfThenElse(doubtful, largest, sum);
  Vec shares = Splat(0);
  for (int64_t i = first; i < end; ++i) {
    const Vec gap = Splat(logs[terms.sources[i]]) + Read(log_weights + i * kGroup) - largest;
    const Mask counts = hn::And(doubtful, gap > Splat(-50));
    if (Any(counts)) shares = shares + ExpOf(hn::IfThenElse(counts, gap, Splat(kImpossible)));
  }
  return hn::IfThenElse(doubtful, WeightsOfLogs(largest + LogOf(shares)), sum);
}

void SumOverTerms(const SumTerms& terms, const double* row, double* next, double* scratch) {
  const int stride = Padded(terms.states);
  double* plain = scratch;
  double* logs = nullptr;
  for (int k = 0; k < stride; k += kLanes) Write(PlainPart(Read(row + k)), plain + k);
  for (int first = 0; first < stride; first += kLanes) {
    const int group = first / kGroup, lane = first % kGroup;
    const Mask is_state = hn::FirstN(kDoubles, std::max(terms.states - first, 0));
    Vec sum = hn::IfThenElse(is_state, PlainSum(terms, group, lane, plain), Splat(kImpossible));
    const Mask doubtful = hn::And(is_state, sum < Splat(kSafeSum));
    if (Any(doubtful)) {
      if (!logs) {
        logs = scratch + stride;
        for (int k = 0; k < stride; k += kLanes) Write(LogsOfWeights(Read(row + k)), logs + k);
      }
      sum = SumInLogs(terms, group, lane, logs, doubtful, sum);
    }
    Write(sum, next + first);
  }
}

}  // namespace viterbi::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace viterbi::engine {

HWY_EXPORT(Exponentiate);
HWY_EXPORT(SumOverTerms);

void Exponentiate(const double* log_weights, int64_t count, double* weights) {
  HWY_DYNAMIC_DISPATCH(Exponentiate)(log_weights, count, weights);
}

void SumOverTerms(const SumTerms& terms, const double* row, double* next, double* scratch) {
  HWY_DYNAMIC_DISPATCH(SumOverTerms)(terms, row, next, scratch);
}

}  // namespace viterbi::engine
#endif
