// Makes an Emitter of a family's formula. Compiled once per Highway target.
#if defined(VITERBI_ENGINE_FORMULA_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef VITERBI_ENGINE_FORMULA_INL_H_
#undef VITERBI_ENGINE_FORMULA_INL_H_
#else
#define VITERBI_ENGINE_FORMULA_INL_H_
#endif

#include "server/engine/emissions/family.h"
#include "server/engine/numeric/math-inl.h"
#include "server/engine/numeric/random.h"

HWY_BEFORE_NAMESPACE();
namespace viterbi::engine::HWY_NAMESPACE {

// What a formula reads. The lanes hold either several states at one step or several steps of one
// state; one formula serves both, so both give the same bits.
template <bool kAcrossSteps, bool kAnyMissing>
struct Operands {
  static constexpr bool kMayBeMissing = kAnyMissing;

  HWY_INLINE Vec value(int column) const { return OfStep(values, column); }
  HWY_INLINE Vec derived(int index) const { return OfStep(derived_values, index); }
  HWY_INLINE Vec parameter(size_t index) const {
    return kAcrossSteps ? Splat(parameters[index * kGroup]) : Read(parameters + index * kGroup);
  }
  // `term` where the column was observed, else 0.
  HWY_INLINE Vec IfObserved(int column, Vec term) const {
    return kAnyMissing ? hn::IfThenZeroElse(hn::IsNaN(value(column)), term) : term;
  }

  static HWY_INLINE Vec OfStep(const double* from, int index) {
    return kAcrossSteps ? Read(from + index * kGroup) : Splat(from[index]);
  }

  const double* values;
  const double* derived_values;
  const double* parameters;
  // Room for the family's temporary_vectors.
  double* temporaries;
};

// One step's numbers, wherever they lie.
template <class T>
struct Strided {
  T& operator[](int index) const { return data[index * stride]; }

  T* data;
  int stride;
};

// A family derives from this, fills in each state's parameters, and defines
//
//   template <class In> Vec Score(const In& in) const;   // The log-likelihood, from Operands.
//   void Draw(std::span<const double> parameters, Random& random, double* values) const;
//
// If it asks for `derived` numbers, which are computed once per step, it also defines
//
//   void Derive(Strided<const double> values, Strided<double> derived) const;
template <class Formula>
class FormulaEmitter : public Emitter {
 public:
  FormulaEmitter(int states, int columns, const Domain& domain, size_t parameters, int derived = 0)
      : Emitter(states, columns, domain),
        parameter_count_(parameters),
        derived_count_(derived),
        parameters_(Padded(states) * parameters) {}

  size_t bytes() const override {
    return sizeof(Formula) + BytesOf(parameters_) + domains().size_bytes();
  }
  double step_nanos() const override { return 2 + 0.05 * (parameters_.size() + 4 * states()); }

  size_t scratch_doubles(int steps, bool any_missing) const override {
    return family().temporary_vectors(any_missing) * kGroup + steps * derived_count_;
  }

  void ScoreRows(const EmissionBlock& block) const override {
    block.any_missing ? Rows<true>(block) : Rows<false>(block);
  }

  void ScoreGroups(const EmissionBlock& block) const override {
    block.any_missing ? Groups<true>(block) : Groups<false>(block);
  }

  Drawer DrawerOf(int state) const override {
    std::vector<double> own(parameter_count_);
    for (size_t i = 0; i < own.size(); ++i) own[i] = parameters_[Offset(state) + i * kGroup];
    return [this, own = std::move(own)](Random& random, double* values) {
      family().Draw(own, random, values);
    };
  }

  size_t temporary_vectors(bool /*any_missing*/) const { return 0; }
  void Derive(Strided<const double> /*values*/, Strided<double> /*derived*/) const {}

 protected:
  double& parameter(int state, size_t index) { return parameters_[Offset(state) + index * kGroup]; }

 private:
  const Formula& family() const { return static_cast<const Formula&>(*this); }

  size_t Offset(int state) const {
    return state / kGroup * parameter_count_ * kGroup + state % kGroup;
  }

  // A NaN can only come of overflow, where the true score is far below any other.
  template <class In>
  HWY_INLINE Vec ScoreOnGrid(const In& in) const {
    const Vec score = family().Score(in);
    // Scaling a huge score to round it would overflow, and it lies on the grid already.
    const Vec rounded = hn::Max(ToGrid(score), score - Splat(1));
    return hn::IfThenElse(score < Splat(-kImpossible), rounded, Splat(kImpossible));
  }

  // Returns the derived numbers, laid out like the values: `width` steps side by side.
  const double* DeriveAll(const EmissionBlock& block, int width) const {
    // Never read. The scratch may be null, to which no lane may be added.
    if (derived_count_ == 0) return block.values;
    double* derived = block.scratch + family().temporary_vectors(block.any_missing) * kGroup;
    for (int i = 0; i < block.count; ++i) {
      for (int lane = 0; lane < width; ++lane) {
        family().Derive({block.values + i * columns() * width + lane, width},
                        {derived + i * derived_count_ * width + lane, width});
      }
    }
    return derived;
  }

  template <bool kAnyMissing>
  void Rows(const EmissionBlock block) const {
    const double* derived = DeriveAll(block, 1);
    const size_t stride = Padded(states());
    const int state_count = states(), value_count = columns(), derived_count = derived_count_;
    // States outermost, so that their parameters stay in the cache over the block.
    for (size_t state = 0; state < stride; state += kLanes) {
      Operands<false, kAnyMissing> in{block.values, derived, &parameters_[Offset(state)],
                                      block.scratch};
      double* HWY_RESTRICT scores = block.scores + state;
      for (int step = 0; step < block.count; ++step) {
        Write(static_cast<int>(state) < state_count ? ScoreOnGrid(in) : Splat(0), scores);
        in.values += value_count;
        in.derived_values += derived_count;
        scores += stride;
      }
    }
  }

  template <bool kAnyMissing>
  void Groups(const EmissionBlock block) const {
    const double* derived = DeriveAll(block, kGroup);
    const int state_count = states(), value_count = columns(), derived_count = derived_count_;
    for (int state = 0; state < state_count; ++state) {
      for (int lane = 0; lane < kGroup; lane += kLanes) {
        Operands<true, kAnyMissing> in{block.values + lane, derived + lane,
                                       &parameters_[Offset(state)], block.scratch};
        double* HWY_RESTRICT scores = block.scores + state * kGroup + lane;
        for (int group = 0; group < block.count; ++group) {
          Write(ScoreOnGrid(in), scores);
          in.values += value_count * kGroup;
          in.derived_values += derived_count * kGroup;
          scores += state_count * kGroup;
        }
      }
    }
  }

  size_t parameter_count_;
  int derived_count_;
  // [group of states][parameter][kGroup]
  AlignedDoubles parameters_;
};

// count × log_value, where 0 × log 0 is 0.
HWY_INLINE Vec TimesLog(Vec count, Vec log_value) {
  return hn::IfThenZeroElse(count == Splat(0), count * log_value);
}

// count × log(mean / count), given excess = mean - count. Unlike the difference of two logs, it
// keeps its precision when both are large and close.
HWY_INLINE Vec TimesLogRatio(Vec count, Vec mean, Vec excess) {
  const Vec change = excess / count;
  const Vec near = hn::Log1p(kDoubles, change);
  return TimesLog(count,
                  hn::IfThenElse(hn::Abs(change) < Splat(0.5), near, LogOf(mean) - LogOf(count)));
}

}  // namespace viterbi::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
