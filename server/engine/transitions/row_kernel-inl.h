// What the kernels for many states share. Compiled once per Highway target.
#if defined(VITERBI_ENGINE_ROW_KERNEL_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef VITERBI_ENGINE_ROW_KERNEL_INL_H_
#undef VITERBI_ENGINE_ROW_KERNEL_INL_H_
#else
#define VITERBI_ENGINE_ROW_KERNEL_INL_H_
#endif

#include <algorithm>

#include "server/engine/numeric/simd-inl.h"
#include "server/engine/transitions/fixed.h"

HWY_BEFORE_NAMESPACE();
namespace viterbi::engine::HWY_NAMESPACE {

// Keeps argmax out of the inner loop: a step's record is the row before it, and a predecessor is
// searched for later, only for the states on a path. Kernel defines
//
//   // next[j] = max over i of (row[i] + log_weight[i][j]), padding included. Where
//   // scores[j] is impossible, anything lower will do.
//   void MaxStep(const double* row, const double* scores, double* next, const StepBlock&) const;
//   StateId BestPredecessor(const double* row, StateId target) const;
template <class Kernel>
class RowKernel : public FixedTransitions {
 public:
  explicit RowKernel(int states) : FixedTransitions(states) {
    traits_.back_pointer_bytes = traits_.row_record_bytes = stride() * sizeof(double);
  }

  Progress Advance(const StepBlock& block) const override {
    const int length = stride();
    auto* row = reinterpret_cast<double*>(block.records);
    std::copy_n(block.row, length, row);
    const double* scores = block.scores;
    for (int step = 0; step < block.steps; ++step, row += length, scores += length) {
      double* next = step + 1 < block.steps ? row + length : block.row;
      kernel().MaxStep(row, scores, next, block);
      const RowOutcome outcome = AddScores(scores, length, next, *block.total);
      if (HWY_LIKELY(outcome == RowOutcome::kAlive)) {
        if (block.leaders) block.leaders[step] = LeaderOf(next);
        continue;
      }
      if (next != block.row) std::copy_n(next, length, block.row);
      return {step + (outcome == RowOutcome::kComeback), outcome};
    }
    return {block.steps};
  }

  Traced Trace(const std::byte* records, int64_t steps, StateId last,
               StateId* path) const override {
    std::optional<int64_t> far_step;
    for (int64_t step = steps - 1; step >= 0; --step) {
      path[step] = last;
      // A narrow row is over before the hardware would think of fetching the next.
      const double* later = RowOf(records, std::max<int64_t>(step - 8, 0));
      for (int k = 0; k < std::min(stride(), 16 * kGroup); k += kGroup)
        __builtin_prefetch(later + k);
      last = kernel().BestPredecessor(RowOf(records, step), last);
      if (HWY_UNLIKELY(RowOf(records, step)[last] < -kFarGap)) far_step = step - 1;
    }
    return {last, far_step};
  }

  int64_t StepBack(const std::byte* records, int64_t steps,
                   std::span<StateId> states) const override {
    for (StateId& state : states)
      state = kernel().BestPredecessor(RowOf(records, steps - 1), state);
    return 1;
  }

 protected:
  int stride() const { return Padded(states()); }

 private:
  const Kernel& kernel() const { return static_cast<const Kernel&>(*this); }

  const double* RowOf(const std::byte* records, int64_t step) const {
    return reinterpret_cast<const double*>(records) + step * stride();
  }
};

}  // namespace viterbi::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
