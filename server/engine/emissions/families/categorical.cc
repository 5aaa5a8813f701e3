#include <cmath>
#include <cstdio>

#include "server/engine/emissions/family.h"
#include "server/engine/numeric/random.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/engine/emissions/families/categorical.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "server/engine/numeric/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace viterbi::engine::HWY_NAMESPACE {

// An observation is one symbol's index. `log_weights` is states × symbols.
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

  Drawer DrawerOf(int state) const override {
    std::vector<double> sums(symbols_);
    for (int64_t symbol = 0; symbol < symbols_; ++symbol) sums[symbol] = ScoresOf(symbol)[state];
    ToRunningSums(sums);
    return [sums = std::move(sums)](Random& random, double* values) {
      const std::optional<size_t> symbol = random.Pick(sums);
      values[0] = symbol ? static_cast<double>(*symbol) : NAN;
    };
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

std::unique_ptr<const Emitter> MakeCategorical(const Parameters& given) {
  const std::span<const double> log_weights =
      given[given["probabilities"].empty() ? "log_weights" : "probabilities"];
  return std::make_unique<Categorical>(given.rows, log_weights.size() / given.rows, log_weights);
}

}  // namespace viterbi::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace viterbi::engine::families {

HWY_EXPORT(MakeCategorical);

Family categorical() {
  return {
      .rules = {{"probabilities", "PV", ParameterRange::kNotNegative,
                 "each row holds one state's chances of every symbol", /*or_next=*/true,
                 /*as_logs=*/true},
                {.field = "log_weights",
                 .axes = "PV",
                 .range = ParameterRange::kLogWeight,
                 .as_logs = true}},
      .make = [](const Parameters& given) { return HWY_DYNAMIC_DISPATCH(MakeCategorical)(given); },
      .column_kind = ColumnKind::kSymbol};
}

}  // namespace viterbi::engine::families
#endif
