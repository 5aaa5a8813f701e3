#include "tests/bench/engine/plain_kernel.h"

#include <algorithm>
#include <memory>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tests/bench/engine/plain_kernel.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "server/engine/numeric/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace viterbi::engine::HWY_NAMESPACE {

template <int kVectors>
HWY_INLINE void MaxPlus(const double* row, int states, const double* weights, double* next) {
  Vec best[kVectors];
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) best[v] = Splat(kImpossible);
  for (int source = 0; source < states; ++source, weights += Padded(states)) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      best[v] = hn::Max(best[v], Splat(row[source]) + Read(weights + v * kLanes));
    }
  }
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) Write(best[v], next + v * kLanes);
}

int PlainDecode(const Model& model, std::span<const double> by_source,
                std::span<const double> by_target, const double* values, int64_t steps) {
  constexpr int kBlock = 16;
  const int states = model.states(), stride = model.stride();
  const std::unique_ptr<double[]> table(new double[steps * stride]);
  AlignedDoubles scores(kBlock * stride), scratch(model.emitter().scratch_doubles(kBlock, false));
  ExactSum total;
  double* row = table.get();
  std::copy_n(model.log_initial(), stride, row);
  for (int64_t step = 0; step < steps; ++step, row += stride) {
    if (step % kBlock == 0) {
      model.emitter().ScoreRows({values + step * model.columns(),
                                 static_cast<int>(std::min<int64_t>(kBlock, steps - step)), false,
                                 scratch.data(), scores.data()});
    }
    int k = step == 0 ? stride : 0;
    for (; k + 4 * kLanes <= stride; k += 4 * kLanes) {
      MaxPlus<4>(row - stride, states, &by_source[k], row + k);
    }
    for (; k < stride; k += kLanes) MaxPlus<1>(row - stride, states, &by_source[k], row + k);
    AddScores(&scores[step % kBlock * stride], stride, row, total);
  }
  row -= stride;
  int state = std::max_element(row, row + states) - row;
  while (row != table.get()) {
    row -= stride;
    const double* weights = &by_target[state * stride];
    Vec best = Splat(kImpossible);
    for (int k = 0; k < stride; k += kLanes)
      best = hn::Max(best, Read(row + k) + Read(weights + k));
    best = hn::MaxOfLanes(kDoubles, best);
    int k = 0;
    while (!Any(Read(row + k) + Read(weights + k) == best)) k += kLanes;
    state = k + hn::FindFirstTrue(kDoubles, Read(row + k) + Read(weights + k) == best);
  }
  return state;
}

double AddAndMax(int64_t cells) {
  constexpr int kChains = kLanes == kGroup ? 12 : 7;
  Vec sums[kChains], best[kChains];
  for (int i = 0; i < kChains; ++i) sums[i] = best[i] = Splat(i);
  const Vec step = Splat(1.0 / cells);
  const Adder<Doubles> add;
  for (int64_t done = 0; done < cells; done += kChains * kLanes) {
#pragma GCC unroll 16
    for (int i = 0; i < kChains; ++i) {
      sums[i] = add(sums[i], step);
      best[i] = hn::Max(best[i], sums[i]);
    }
  }
  Vec all = Splat(0);
#pragma GCC unroll 16
  for (const Vec chain : best) all = all + chain;
  return Largest(all);
}

}  // namespace viterbi::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace viterbi::engine {

HWY_EXPORT(PlainDecode);
HWY_EXPORT(AddAndMax);

int PlainDecode(const Model& model, std::span<const double> by_source,
                std::span<const double> by_target, const double* values, int64_t steps) {
  return HWY_DYNAMIC_DISPATCH(PlainDecode)(model, by_source, by_target, values, steps);
}

double AddAndMax(int64_t cells) { return HWY_DYNAMIC_DISPATCH(AddAndMax)(cells); }

}  // namespace viterbi::engine
#endif
