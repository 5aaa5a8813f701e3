#include "server/engine/rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/engine/rows.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "server/engine/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace viterbi::engine::HWY_NAMESPACE {

bool AddScoresToRow(const double* scores, int stride, double* row, ExactSum& total) {
  return AddScores(scores, stride, row, total);
}

double ToShares(const double* row, int stride, double* shares) {
  constexpr double kSmallestNormalLog = -708;
  Vec sum = Splat(0);
  for (int k = 0; k < stride; k += kLanes) {
    const Vec share = ExpOf(Read(row + k), kSmallestNormalLog);
    Write(share, shares + k);
    sum = sum + share;
  }
  sum = hn::SumOfLanes(kDoubles, sum);
  for (int k = 0; k < stride; k += kLanes) Write(Read(shares + k) / sum, shares + k);
  return hn::GetLane(sum);
}

}  // namespace viterbi::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace viterbi::engine {

HWY_EXPORT(AddScoresToRow);
HWY_EXPORT(ToShares);

bool AddScoresToRow(const double* scores, int stride, double* row, ExactSum& total) {
  return HWY_DYNAMIC_DISPATCH(AddScoresToRow)(scores, stride, row, total);
}

double ToShares(const double* row, int stride, double* shares) {
  return HWY_DYNAMIC_DISPATCH(ToShares)(row, stride, shares);
}

}  // namespace viterbi::engine
#endif
