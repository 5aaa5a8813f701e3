#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/engine/emissions/families/gaussian_mixture.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "server/engine/emissions/gaussian-inl.h"

HWY_BEFORE_NAMESPACE();
namespace viterbi::engine::HWY_NAMESPACE {

// The log of the weighted sum of the components' densities.
template <class Form>
class Mixture : public FormulaEmitter<Mixture<Form>> {
 public:
  Mixture(const Parameters& given, int components)
      : FormulaEmitter<Mixture>(given.rows, given.columns, kGaussianDomain,
                                components * (1 + Form::Count(given.columns))),
        components_(components) {
    size_t component = 0;
    for (int state = 0; state < given.rows; ++state) {
      size_t index = 0;
      for (int i = 0; i < components_; ++i, ++component) {
        this->parameter(state, index++) = std::log(given["weights"][component]);
        for (const double value : Form::List(given, component)) {
          this->parameter(state, index++) = value;
        }
      }
    }
  }

  bool EveryStateCanEmit(const double* /*values*/) const override { return true; }

  size_t temporary_vectors(bool any_missing) const {
    return components_ + Form::Temporaries(this->columns(), any_missing);
  }

  void Draw(std::span<const double> own, Random& random, double* values) const {
    const size_t each = own.size() / components_;
    std::vector<double> sums(components_);
    for (int i = 0; i < components_; ++i) sums[i] = own[i * each];
    ToRunningSums(sums);
    std::fill_n(values, this->columns(), NAN);
    if (const std::optional<size_t> component = random.Pick(sums)) {
      Form::Draw(&own[*component * each + 1], this->columns(), random, values);
    }
  }

  template <class In>
  HWY_INLINE Vec Score(In in) const {
    double* terms = in.temporaries;
    in.temporaries += components_ * kGroup;
    const size_t each = 1 + Form::Count(this->columns());
    Vec largest = Splat(kImpossible);
    for (int i = 0; i < components_; ++i) {
      const Vec term = in.parameter(i * each) + Form::Score(in, this->columns(), i * each + 1);
      Write(term, terms + i * kGroup);
      largest = hn::Max(largest, term);
    }
    Vec sum = Splat(0);
    for (int i = 0; i < components_; ++i) sum = sum + ExpOf(Read(terms + i * kGroup) - largest);
    return largest + LogOf(sum);
  }

 private:
  int components_;
};

std::unique_ptr<const Emitter> MakeMixture(const Parameters& given) {
  const int components = static_cast<int>(given["weights"].size()) / given.rows;
  if (given["variances"].empty()) return std::make_unique<Mixture<Full>>(given, components);
  return std::make_unique<Mixture<Diagonal<0>>>(given, components);
}

}  // namespace viterbi::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace viterbi::engine::families {

HWY_EXPORT(MakeMixture);

Family gaussian_mixture() {
  return {.rules = {{"weights", "PM", ParameterRange::kNotNegative,
                     "each row holds the shares of one state's components"},
                    {"means", "PMD", ParameterRange::kFinite},
                    {.field = "variances",
                     .axes = "PMD",
                     .range = ParameterRange::kPositive,
                     .or_next = true},
                    {"covariances", "PMDD", ParameterRange::kCovariance}},
          .make = [](const Parameters& given) { return HWY_DYNAMIC_DISPATCH(MakeMixture)(given); }};
}

}  // namespace viterbi::engine::families
#endif
