#include "server/engine/rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/engine/rows.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "server/engine/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace viterbi::engine::HWY_NAMESPACE {

bool AddScoresToRow(const double* scores, int stride, double* row, ExactSum& total) {
  return AddScores(scores, stride, row, total) != RowOutcome::kDead;
}

}  // namespace viterbi::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace viterbi::engine {

HWY_EXPORT(AddScoresToRow);

bool AddScoresToRow(const double* scores, int stride, double* row, ExactSum& total) {
  return HWY_DYNAMIC_DISPATCH(AddScoresToRow)(scores, stride, row, total);
}

}  // namespace viterbi::engine
#endif
