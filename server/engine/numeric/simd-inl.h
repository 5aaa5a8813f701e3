// Vector helpers. Compiled once per Highway target, hence the toggling guard.
#if defined(VITERBI_ENGINE_SIMD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef VITERBI_ENGINE_SIMD_INL_H_
#undef VITERBI_ENGINE_SIMD_INL_H_
#else
#define VITERBI_ENGINE_SIMD_INL_H_
#endif

#include <algorithm>
#include <cmath>

#include "hwy/highway.h"
#include "server/engine/numeric/aligned.h"
#include "server/engine/numeric/grid.h"
#include "server/engine/numeric/types.h"

HWY_BEFORE_NAMESPACE();
namespace viterbi::engine::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Doubles = hn::CappedTag<double, kGroup>;
using Words = hn::RebindToUnsigned<Doubles>;
using Indices = hn::RebindToSigned<Doubles>;
using Vec = hn::Vec<Doubles>;
using Mask = hn::Mask<Doubles>;
inline constexpr Doubles kDoubles;
inline constexpr Words kWords;
inline constexpr Indices kIndices;
inline constexpr int kLanes = hn::MaxLanes(kDoubles);

HWY_INLINE Vec Splat(double value) { return hn::Set(kDoubles, value); }
HWY_INLINE Vec Read(const double* from) { return hn::LoadU(kDoubles, from); }
HWY_INLINE void Write(Vec value, double* to) { hn::StoreU(value, kDoubles, to); }
HWY_INLINE double Largest(Vec value) { return hn::GetLane(hn::MaxOfLanes(kDoubles, value)); }
HWY_INLINE double Smallest(Vec value) { return hn::GetLane(hn::MinOfLanes(kDoubles, value)); }
HWY_INLINE bool Any(Mask mask) { return !hn::AllFalse(kDoubles, mask); }

// a + b, for the inner loop of a max-plus product. AMD's AVX-512 cores run adds and maxima on the
// same two pipes, so the add goes to the idle multipliers as a × 1 + b, which is just as exact.
template <class D>
class Adder {
 public:
  HWY_INLINE Adder() : one_(hn::Set(D(), kOne)) {}

  HWY_INLINE hn::Vec<D> operator()(hn::Vec<D> a, hn::Vec<D> b) const {
    return HWY_ARCH_X86 && hn::MaxLanes(D()) == kGroup ? hn::MulAdd(a, one_, b) : a + b;
  }

 private:
  // Hidden from the compiler, which would simplify it away.
  static inline volatile const double kOne = 1;
  hn::Vec<D> one_;
};

HWY_INLINE Vec ToGrid(Vec value) {
  return hn::Round(value * Splat(kGridScale)) * Splat(1 / kGridScale);
}

// The lowest state at the top of a row that AddScores has left alive.
HWY_INLINE StateId LeaderOf(const double* row) {
  int first = 0;
  while (!Any(Read(row + first) == Splat(0))) first += kLanes;
  return first + hn::FindFirstTrue(kDoubles, Read(row + first) == Splat(0));
}

// AddScores for a leader of extraordinary size. Its weight and its score are taken out before the
// two are added, so an outlier does not round away the differences between states.
inline HWY_NOINLINE RowOutcome AddHugeScores(const double* scores, int stride, double* row,
                                             ExactSum& total, double far_credit) {
  constexpr double kSurelyFar = -2 * kFarGap;
  int leader = -1;
  for (int k = 0; k < stride; ++k) {
    if (row[k] + scores[k] == kImpossible) continue;
    if (row[k] < kSurelyFar) row[k] *= 1 - far_credit;
    if (leader < 0 || row[k] - row[leader] > scores[leader] - scores[k]) leader = k;
  }
  const double weight = row[leader];
  const double score = scores[leader];
  for (int k = 0; k < stride; ++k) row[k] = (row[k] - weight) + (scores[k] - score);
  const double rest = *std::max_element(row, row + stride);
  for (int k = 0; k < stride; ++k) row[k] -= rest;
  for (const double part : {weight, score, rest}) total.Add(part);
  return weight < kSurelyFar ? RowOutcome::kComeback : RowOutcome::kAlive;
}

// Where an outlier may close a far path's gap, the search forgives it this share, which is more
// than rounding took. So it wins any close contest, and is then refused, rather than lose unfairly.
inline constexpr double kFarCredit = 0x1p-20;

// row[k] += scores[k]; then the largest entry is moved out of the row and into `total`.
HWY_INLINE RowOutcome AddScores(const double* scores, int stride, double* row, ExactSum& total,
                                double far_credit = kFarCredit) {
  // Two chains of maxima hide their latency.
  Vec odd = Splat(kImpossible);
  Vec even = Read(row + stride - kLanes) + Read(scores + stride - kLanes);
  for (int k = 0; k + kLanes < stride; k += 2 * kLanes) {
    even = hn::Max(even, Read(row + k) + Read(scores + k));
    odd = hn::Max(odd, Read(row + k + kLanes) + Read(scores + k + kLanes));
  }
  const Vec leader = hn::MaxOfLanes(kDoubles, hn::Max(even, odd));
  const double lead = hn::GetLane(leader);
  if (HWY_UNLIKELY(std::abs(lead) > kOrdinaryScore)) {
    if (lead == kImpossible) return RowOutcome::kDead;
    return AddHugeScores(scores, stride, row, total, far_credit);
  }
  for (int k = 0; k < stride; k += kLanes) {
    Write(Read(row + k) + Read(scores + k) - leader, row + k);
  }
  total.Add(lead);
  return RowOutcome::kAlive;
}

}  // namespace viterbi::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
