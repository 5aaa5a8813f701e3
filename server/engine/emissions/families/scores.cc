#include "server/engine/emissions/family.h"
#include "server/engine/numeric/random.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/engine/emissions/families/scores.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "server/engine/numeric/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace viterbi::engine::HWY_NAMESPACE {

constexpr Domain kLogDomain{kImpossible, kLogWeightLimit, false, "a log score of at most 1e9",
                            /*may_be_missing=*/false};
constexpr Domain kProbabilityDomain{0, std::numeric_limits<double>::max(), false,
                                    "a finite probability or likelihood, not negative",
                                    /*may_be_missing=*/false};

// An observation is the caller's own score for each state.
class Scores : public Emitter {
 public:
  Scores(int states, bool logs)
      : Emitter(states, states, logs ? kLogDomain : kProbabilityDomain), logs_(logs) {}

  size_t bytes() const override { return sizeof(*this); }
  double step_nanos() const override { return 2 + 0.5 * states(); }

  void ScoreRows(const EmissionBlock& block) const override {
    const size_t stride = Padded(states());
    for (size_t step = 0; step < static_cast<size_t>(block.count); ++step) {
      Convert(block.values + step * states(), stride, block.scores + step * stride);
    }
  }

  void ScoreGroups(const EmissionBlock& block) const override {
    Convert(block.values, block.count * states() * kGroup, block.scores);
  }

  // There is no distribution to draw from, so this makes up scores that favour the state.
  Drawer DrawerOf(int state) const override {
    return [this, state](Random& random, double* values) {
      for (int column = 0; column < columns(); ++column) {
        const double weight = 0.01 + random.Uniform() + (column == state ? 1 : 0);
        values[column] = logs_ ? std::log(weight) : weight;
      }
    };
  }

 private:
  void Convert(const double* values, size_t count, double* scores) const {
    if (logs_) {
      for (size_t i = 0; i < count; i += kLanes) {
        const Vec value = Read(values + i);
        Write(hn::IfThenElse(value > Splat(-kLogWeightLimit), ToGrid(value), Splat(kImpossible)),
              scores + i);
      }
    } else {
      for (size_t i = 0; i < count; i += kLanes) Write(ToGrid(LogOf(Read(values + i))), scores + i);
    }
  }

  bool logs_;
};

std::unique_ptr<const Emitter> MakeScores(const Parameters& given) {
  return std::make_unique<Scores>(given.rows, given.choices.at("scale") == "LOG");
}

}  // namespace viterbi::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace viterbi::engine::families {

HWY_EXPORT(MakeScores);

Family scores() {
  return {.rules = {},
          .make = [](const Parameters& given) { return HWY_DYNAMIC_DISPATCH(MakeScores)(given); },
          .column_kind = ColumnKind::kScore};
}

}  // namespace viterbi::engine::families
#endif
