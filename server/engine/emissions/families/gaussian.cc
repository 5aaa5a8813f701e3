#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/engine/emissions/families/gaussian.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "server/engine/emissions/gaussian-inl.h"

HWY_BEFORE_NAMESPACE();
namespace viterbi::engine::HWY_NAMESPACE {

template <class Form>
class Gaussian : public FormulaEmitter<Gaussian<Form>> {
 public:
  explicit Gaussian(const Parameters& given)
      : FormulaEmitter<Gaussian>(given.rows, given.columns, kGaussianDomain,
                                 Form::Count(given.columns)) {
    for (int state = 0; state < given.rows; ++state) {
      size_t index = 0;
      for (const double value : Form::List(given, state)) {
        this->parameter(state, index++) = value;
      }
    }
  }

  bool EveryStateCanEmit(const double* /*values*/) const override { return true; }

  size_t temporary_vectors(bool any_missing) const {
    return Form::Temporaries(this->columns(), any_missing);
  }

  void Draw(std::span<const double> own, Random& random, double* values) const {
    Form::Draw(own.data(), this->columns(), random, values);
  }

  template <class In>
  HWY_INLINE Vec Score(const In& in) const {
    return Form::Score(in, this->columns(), 0);
  }
};

std::unique_ptr<const Emitter> MakeGaussian(const Parameters& given) {
  if (given["variances"].empty()) return std::make_unique<Gaussian<Full>>(given);
  if (given.columns == 1) return std::make_unique<Gaussian<Diagonal<1>>>(given);
  return std::make_unique<Gaussian<Diagonal<0>>>(given);
}

}  // namespace viterbi::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace viterbi::engine::families {

HWY_EXPORT(MakeGaussian);

Family gaussian() {
  return {
      .rules = {{"means", "PD", ParameterRange::kFinite},
                {.field = "variances",
                 .axes = "PD",
                 .range = ParameterRange::kPositive,
                 .or_next = true},
                {"covariances", "PDD", ParameterRange::kCovariance}},
      .make = [](const Parameters& given) { return HWY_DYNAMIC_DISPATCH(MakeGaussian)(given); }};
}

}  // namespace viterbi::engine::families
#endif
