#include "server/engine/emissions/families/categorical.h"

#include <cmath>
#include <cstdio>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/engine/emissions/families/categorical.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "server/engine/numeric/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace viterbi::engine::HWY_NAMESPACE {

class Categorical : public Emitter {
 public:
  Categorical(int states, int symbols, std::span<const double> log_weights)
      : Emitter(states, 1, {0, symbols - 1.0, true, description_}),
        symbols_(symbols),
        by_symbol_((symbols + size_t{1}) * states + kGroup),
        by_state_(symbols < kShuffled && states <= kMaxGroupedStates ? states * kShuffled : 0) {
    std::snprintf(description_, sizeof(description_), "a symbol index from 0 to %d", symbols - 1);
    for (size_t state = 0; state < static_cast<size_t>(states); ++state) {
      for (size_t symbol = 0; symbol < static_cast<size_t>(symbols); ++symbol) {
        const double score = OnGrid(log_weights[state * symbols + symbol]);
        by_symbol_[symbol * states + state] = score;
        if (!by_state_.empty()) by_state_[state * kShuffled + symbol] = score;
      }
    }
  }

  size_t bytes() const override { return sizeof(*this) + BytesOf(by_symbol_, by_state_); }
  double step_nanos() const override { return 0.5 + 0.1 * states(); }

  void ScoreRows(const EmissionBlock& block) const override {
    const int stride = Padded(states());
    for (int step = 0; step < block.count; ++step) {
      const double* from = ScoresOf(block.values[step]);
      double* to = block.scores + step * stride;
      for (int state = 0; state < stride; state += kLanes) Write(Read(from + state), to + state);
    }
  }

  void ScoreGroups(const EmissionBlock& block) const override {
    if (!by_state_.empty()) {
      const int64_t entries = symbols_ + block.any_missing;
      if (entries <= kLanes) return ShuffleGroups<1>(block);
      if (entries <= 2 * kLanes) return ShuffleGroups<2>(block);
      return ShuffleGroups<4>(block);
    }
    const int count = states();
    for (int step = 0; step < block.count * kGroup; ++step) {
      const double* from = ScoresOf(block.values[step]);
      double* to = block.scores + step / kGroup * count * kGroup + step % kGroup;
      for (int state = 0; state < count; ++state) to[state * kGroup] = from[state];
    }
  }

 private:
  static constexpr int kShuffled = 4 * kLanes;
  // Only models of few states are scored in groups, so larger ones need no table for it.
  static constexpr int kMaxGroupedStates = 64;

  const double* ScoresOf(double value) const {
    return &by_symbol_[(std::isnan(value) ? symbols_ : static_cast<int64_t>(value)) * states()];
  }

  // A small alphabet fits in a few vectors, so a lookup is as many shuffles.
  template <int kVectors>
  void ShuffleGroups(const EmissionBlock block) const {
    const int count = states();
    const double* table = by_state_.data();
    const Vec missing = Splat(symbols_);
    for (int i = 0; i < block.count * kGroup; i += kLanes) {
      Vec symbols = Read(block.values + i);
      if (block.any_missing) symbols = hn::IfThenElse(hn::IsNaN(symbols), missing, symbols);
      // Adding 2^52 leaves a whole number in the low bits.
      const auto bits = hn::BitCast(kIndices, symbols + Splat(0x1p52));
      const auto lanes = hn::IndicesFromVec(kDoubles, hn::And(bits, hn::Set(kIndices, kLanes - 1)));
      double* to = block.scores + static_cast<size_t>(i) / kGroup * count * kGroup +
                   static_cast<size_t>(i) % kGroup;
      for (int state = 0; state < count; ++state) {
        const double* own = table + state * kShuffled;
        Vec scores = hn::TableLookupLanes(Read(own), lanes);
#pragma GCC unroll 4
        for (int first = kLanes; first < kVectors * kLanes; first += kLanes) {
          scores = hn::IfThenElse(symbols >= Splat(first),
                                  hn::TableLookupLanes(Read(own + first), lanes), scores);
        }
        Write(scores, to + state * kGroup);
      }
    }
  }

  char description_[48];
  int64_t symbols_;
  // [symbol][state], then a row of zeros for a missing step.
  AlignedDoubles by_symbol_;
  // [state][kShuffled], with zeros after the symbols. Empty if the alphabet is larger.
  AlignedDoubles by_state_;
};

std::unique_ptr<const Emitter> MakeCategorical(int states, int symbols,
                                               std::span<const double> log_weights) {
  return std::make_unique<Categorical>(states, symbols, log_weights);
}

}  // namespace viterbi::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace viterbi::engine {

HWY_EXPORT(MakeCategorical);

std::unique_ptr<const Emitter> MakeCategorical(int states, int symbols,
                                               std::span<const double> log_weights) {
  return HWY_DYNAMIC_DISPATCH(MakeCategorical)(states, symbols, log_weights);
}

}  // namespace viterbi::engine
#endif
