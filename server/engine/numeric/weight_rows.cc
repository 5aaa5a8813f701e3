#include "server/engine/numeric/weight_rows.h"

#include <algorithm>
#include <bit>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/engine/numeric/weight_rows.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "server/engine/numeric/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace viterbi::engine::HWY_NAMESPACE {

// Beside a product this large, those with a factor held as a log do not show.
constexpr double kSafeProduct = 1e-60;

bool AddScoresToRow(const double* scores, int stride, double* row, ExactSum& total) {
  return AddScores(scores, stride, row, total) != RowOutcome::kDead;
}

StateId LeaderOfRow(const double* row) { return LeaderOf(row); }

HWY_INLINE Vec StatesOnly(Vec scores, int first, int states) {
  const Mask wanted = hn::FirstN(kDoubles, std::max(states - first, 0));
  return hn::IfThenElse(wanted, scores, Splat(kImpossible));
}

HWY_NOINLINE bool MultiplyInLogs(const double* scores, int stride, const double* row, double* next,
                                 ExactSum& total) {
  for (int k = 0; k < stride; k += kLanes) Write(LogsOfWeights(Read(row + k)), next + k);
  if (AddScores(scores, stride, next, total, /*far_credit=*/0) == RowOutcome::kDead) return false;
  for (int k = 0; k < stride; k += kLanes) Write(WeightsOfLogs(Read(next + k)), next + k);
  return true;
}

bool MultiplyAndRescale(const double* scores, int states, const double* row, double* next,
                        ExactSum& total) {
  const int stride = Padded(states);
  Vec best_score = Splat(kImpossible), best_plain = Splat(kImpossible);
  for (int k = 0; k < stride; k += kLanes) {
    best_score = hn::Max(best_score, StatesOnly(Read(scores + k), k, states));
  }
  best_score = hn::MaxOfLanes(kDoubles, best_score);
  for (int k = 0; k < stride; k += kLanes) {
    const Vec factor = ExpOf(StatesOnly(Read(scores + k), k, states) - best_score);
    Write(PlainPart(Read(row + k)) * factor, next + k);
    best_plain = hn::Max(best_plain, Read(next + k));
  }
  const double largest = Largest(best_plain);
  if (HWY_UNLIKELY(largest < kSafeProduct)) {
    return MultiplyInLogs(scores, stride, row, next, total);
  }

  // A power of two scales exactly, and needs no division.
  const int64_t exponent = (std::bit_cast<int64_t>(largest) >> 52) - 1023;
  const Vec scale = Splat(std::bit_cast<double>((1023 - exponent) << 52));
  const double log_factor = exponent * std::numbers::ln2;
  for (int k = 0; k < stride; k += kLanes) {
    const Vec plain = Read(next + k);
    const Vec before = Read(row + k), score = Read(scores + k);
    const Mask small = plain < Splat(kSmallestPlain);
    Vec weights = hn::IfThenElse(small, Splat(kImpossible), plain * scale);
    if (Any(hn::And(small, before + score > Splat(kImpossible)))) {
      const Vec logs = LogsOfWeights(before) + (score - best_score) - Splat(log_factor);
      weights = hn::IfThenElse(
          small, WeightsOfLogs(hn::IfThenElse(small, logs, Splat(kImpossible))), weights);
    }
    Write(weights, next + k);
  }
  total.Add(hn::GetLane(best_score));
  total.Add(log_factor);
  return true;
}

HWY_INLINE double SumOfProducts(const double* a, const double* b, int stride, double* products) {
  Vec sum = Splat(0);
  for (int k = 0; k < stride; k += kLanes) {
    const Vec product = PlainPart(Read(a + k)) * (b ? PlainPart(Read(b + k)) : Splat(1));
    Write(product, products + k);
    sum = sum + product;
  }
  return hn::GetLane(hn::SumOfLanes(kDoubles, sum));
}

void Normalize(const double* a, double* b, int states, double* shares) {
  const int stride = Padded(states);
  double sum = SumOfProducts(a, b, stride, shares);
  if (HWY_UNLIKELY(b && sum < kSafeProduct)) {
    Vec largest = Splat(kImpossible);
    for (int k = 0; k < stride; k += kLanes) {
      Write(LogsOfWeights(Read(a + k)) + LogsOfWeights(Read(b + k)), shares + k);
      largest = hn::Max(largest, Read(shares + k));
    }
    largest = hn::MaxOfLanes(kDoubles, largest);
    for (int k = 0; k < stride; k += kLanes) Write(ExpOf(Read(shares + k) - largest), shares + k);
    sum = SumOfProducts(shares, nullptr, stride, shares);
  }
  for (int k = 0; k < stride; k += kLanes) {
    const Vec product = Read(shares + k);
    // A branch, so that the next step back need not wait for the products.
    const Mask unlikely = product == Splat(0);
    if (b && Any(hn::And(unlikely, Read(b + k) > Splat(kImpossible)))) {
      Write(hn::IfThenElse(unlikely, Splat(kImpossible), Read(b + k)), b + k);
    }
    Write(product / Splat(sum), shares + k);
  }
}

}  // namespace viterbi::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace viterbi::engine {

HWY_EXPORT(AddScoresToRow);
HWY_EXPORT(LeaderOfRow);
HWY_EXPORT(MultiplyAndRescale);
HWY_EXPORT(Normalize);

bool AddScoresToRow(const double* scores, int stride, double* row, ExactSum& total) {
  return HWY_DYNAMIC_DISPATCH(AddScoresToRow)(scores, stride, row, total);
}

StateId LeaderOfRow(const double* row) { return HWY_DYNAMIC_DISPATCH(LeaderOfRow)(row); }

void FillWithOnes(int states, double* row) {
  std::fill(std::fill_n(row, states, 1), row + Padded(states), kImpossible);
}

bool MultiplyAndRescale(const double* scores, int states, const double* row, double* next,
                        ExactSum& total) {
  return HWY_DYNAMIC_DISPATCH(MultiplyAndRescale)(scores, states, row, next, total);
}

void Normalize(const double* a, double* b, int states, double* shares) {
  HWY_DYNAMIC_DISPATCH(Normalize)(a, b, states, shares);
}

}  // namespace viterbi::engine
#endif
