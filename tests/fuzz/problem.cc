#include "tests/fuzz/problem.h"

#include <cmath>
#include <functional>
#include <numeric>
#include <random>
#include <vector>

namespace viterbi::fuzz {
namespace {

using Shape = std::vector<int>;
using Names = google::protobuf::RepeatedPtrField<std::string>;

// The fuzzer chooses the structure and a few odd numbers. A seeded generator fills in the rest,
// which would only dilute its mutations.
class ProblemMaker {
 public:
  ProblemMaker(Choices& choices, int max_cells)
      : choices_(choices),
        random_(choices.Any<uint8_t>()),
        levels_(choices.OneOf({1 << 20, 1, 2, 4})),
        states_(choices.OneOf({2, 1, 3, 4, 5, 7, 8, 9, 12, 16, 17, 24, 32, 33, 41, 70, 260})),
        columns_(choices.OneOf({1, 1, 2, 3, 5, 9})),
        steps_(choices.OneOf({3, 0, 1, 2, 8, 9, 17, 40, 40, 130, 130, 700, 2500})) {
    if (states_ * states_ > max_cells) states_ = 34;
    steps_ = std::min(steps_, max_cells / states_);
  }

  Problem Make() && {
    ChooseEnds();
    ChooseTransitions();
    ChooseEmission();
    ChooseNames();
    ChooseOptions();
    while (choices_.OneIn(4)) ChooseConstraint(*problem_.request.add_constraints());
    while (choices_.OneIn(3)) Spoil(*arrays_[choices_.Below(arrays_.size())]);
    return std::move(problem_);
  }

 private:
  // In (0, 1]. Few levels give ties.
  double Unit() { return static_cast<double>(random_() % levels_ + 1) / levels_; }

  void Fill(v1::Array& array, const Shape& shape, const std::function<double(int)>& draw) {
    array.mutable_shape()->Add(shape.begin(), shape.end());
    const int size = std::reduce(shape.begin(), shape.end(), 1, std::multiplies());
    for (int index = 0; index < size; ++index) array.add_values(draw(index));
    arrays_.push_back(&array);
  }

  void FillBetween(v1::Array& array, const Shape& shape, double low, double high) {
    Fill(array, shape, [&](int) { return low + (high - low) * Unit(); });
  }

  // Rows that sum to 1, some with zeros.
  std::vector<double> Chances(int rows, int length,
                              const std::function<bool(int, int)>& possible = nullptr) {
    const bool holes = possible == nullptr && choices_.OneIn(4);
    std::vector<double> chances(rows * length);
    for (int row = 0; row < rows; ++row) {
      double* const first = &chances[row * length];
      for (int i = 0; i < length; ++i) {
        if (possible ? possible(row, i) : !holes || random_() % 3 > 0) first[i] = Unit();
      }
      if (std::reduce(first, first + length) == 0) first[row % length] = 1;
      const double sum = std::reduce(first, first + length);
      for (int i = 0; i < length; ++i) first[i] /= sum;
    }
    return chances;
  }

  void FillChances(v1::Array& array, const Shape& shape, const std::vector<double>& chances,
                   bool logs = false) {
    Fill(array, shape, [&](int index) { return logs ? std::log(chances[index]) : chances[index]; });
  }

  void ChooseEnds() {
    model_.set_unnormalized(choices_.Flag());
    bool logs = choices_.Flag();
    FillChances(logs ? *model_.mutable_log_initial() : *model_.mutable_initial(), {states_},
                Chances(1, states_), logs);
    if (!choices_.OneIn(3)) return;
    logs = choices_.Flag();
    FillChances(logs ? *model_.mutable_log_final() : *model_.mutable_final(), {states_},
                Chances(1, states_), logs);
  }

  void ChooseTransitions() {
    const int reach = 1 + choices_.Below(12);
    const std::function<bool(int, int)> structures[] = {
        [&](int, int) { return true; },
        [&](int, int) { return static_cast<int>(random_() % 12) < reach; },
        [&](int, int) { return random_() % states_ < 3; },
        [&](int from, int to) { return std::abs(from - to) <= reach; },
        [&](int from, int to) { return to >= from && to - from <= reach; },
        [&](int from, int to) { return to == (from + reach) % states_; },
        [&](int from, int to) { return from % 16 == 0 || to % 16 == 0 || from == to; }};
    const std::vector<double> chances =
        Chances(states_, states_, structures[choices_.Below(std::size(structures))]);
    const bool logs = choices_.Flag();
    if (choices_.Flag()) {
      FillChances(logs ? *model_.mutable_log_transitions() : *model_.mutable_transitions(),
                  {states_, states_}, chances, logs);
      return;
    }
    std::vector<int> cells;
    std::vector<double> weights;
    for (int cell = states_ * states_ - 1; cell >= 0; --cell) {
      if (chances[cell] == 0) continue;
      cells.push_back(cell);
      weights.push_back(chances[cell]);
    }
    v1::Edges& edges = *model_.mutable_edges();
    const Shape shape = {static_cast<int>(cells.size())};
    Fill(*edges.mutable_sources(), shape, [&](int edge) { return cells[edge] / states_; });
    Fill(*edges.mutable_targets(), shape, [&](int edge) { return cells[edge] % states_; });
    FillChances(logs ? *edges.mutable_log_weights() : *edges.mutable_probabilities(), shape,
                weights, logs);
  }

  void ChooseEmission() {
    const Shape table = {states_, columns_};
    switch (choices_.Below(9)) {
      case 0:
        return ChooseCategorical(*model_.mutable_categorical());
      case 1:
        return ChooseGaussian(*model_.mutable_gaussian(), table);
      case 2: {
        v1::GaussianMixture& mixture = *model_.mutable_gaussian_mixture();
        const int parts = 1 + choices_.Below(3);
        FillChances(*mixture.mutable_weights(), {states_, parts}, Chances(states_, parts));
        return ChooseGaussian(mixture, {states_, parts, columns_});
      }
      case 3: {
        const bool logs = choices_.Flag();
        model_.mutable_scores()->set_scale(logs ? v1::Scores::LOG : v1::Scores::PROBABILITY);
        columns_ = states_;
        return Observe([&] { return logs ? -4 * Unit() : Unit(); });
      }
      case 4:
        FillBetween(*model_.mutable_poisson()->mutable_rates(), table, 0.5, 6);
        return Observe([&] { return random_() % 8; });
      case 5:
        FillBetween(*model_.mutable_exponential()->mutable_rates(), table, 0.5, 3);
        return Observe([&] { return 3 * Unit(); });
      case 6:
        FillBetween(*model_.mutable_gamma()->mutable_shapes(), table, 0.2, 4);
        FillBetween(*model_.mutable_gamma()->mutable_rates(), table, 0.5, 3);
        return Observe([&] { return 3 * Unit(); });
      case 7:
        FillBetween(*model_.mutable_bernoulli()->mutable_probabilities(), table, 0, 0.9);
        return Observe([&] { return random_() % 2; });
      default:
        FillChances(*model_.mutable_multinomial()->mutable_probabilities(), table,
                    Chances(states_, columns_));
        return Observe([&] { return random_() % 3; });
    }
  }

  void ChooseCategorical(v1::Categorical& categorical) {
    const int symbols = choices_.OneOf({3, 1, 2, 4, 8, 9, 17, 26, 300});
    const bool logs = choices_.Flag();
    FillChances(logs ? *categorical.mutable_log_weights() : *categorical.mutable_probabilities(),
                {states_, symbols}, Chances(states_, symbols), logs);
    columns_ = 1;
    if (choices_.Flag()) return Observe([&] { return random_() % symbols; });

    const auto name = [](int symbol) {
      if (symbol < 26) return std::string(1, 'a' + symbol);
      return std::string{static_cast<char>(0xc4 + symbol / 64),
                         static_cast<char>(0x80 + symbol % 64)};
    };
    for (int symbol = 0; symbol < symbols; ++symbol) categorical.add_symbols(name(symbol));
    if (choices_.Flag()) categorical.add_missing_symbols(name(symbols));
    if (choices_.Flag()) categorical.set_unknown_symbol(name(0));
    const int used = symbols + choices_.OneOf({0, 0, 1, 2});
    const bool as_text = choices_.Flag();
    for (int step = 0; step < steps_; ++step) {
      const std::string token = name(random_() % used);
      as_text ? void(*observations_.mutable_text() += token)
              : observations_.mutable_tokens()->add_values(token);
    }
  }

  template <typename Gaussian>
  void ChooseGaussian(Gaussian& gaussian, Shape shape) {
    FillBetween(*gaussian.mutable_means(), shape, -2, 2);
    if (choices_.Flag()) {
      FillBetween(*gaussian.mutable_variances(), shape, 0.5, 2);
    } else {
      shape.push_back(columns_);
      Fill(*gaussian.mutable_covariances(), shape, [&](int index) {
        return index % columns_ == index / columns_ % columns_ ? 1 + Unit() : 0.5;
      });
    }
    Observe([&] { return 6 * Unit() - 3; });
  }

  void Observe(const std::function<double()>& draw) {
    const unsigned gap_percent = choices_.OneOf({0, 0, 0, 5, 60});
    Fill(*observations_.mutable_values(), {steps_, columns_},
         [&](int) { return random_() % 100 < gap_percent ? NAN : draw(); });
  }

  static void AddNames(Names& names, const std::string& prefix, int count, int distinct) {
    for (int i = 0; i < count; ++i) names.Add(prefix + std::to_string(i % distinct));
  }

  void ChooseNames() {
    if (choices_.Flag()) AddNames(*model_.mutable_states(), "s", states_, states_);
    if (choices_.Flag()) AddNames(*model_.mutable_labels(), "l", states_, 2);
    if (!observations_.has_values() || !choices_.OneIn(3)) return;
    AddNames(*model_.mutable_features(), "f", columns_, columns_);
    observations_.mutable_features()->Add(model_.features().rbegin(), model_.features().rend());
    if (!choices_.OneIn(3)) return;
    std::string& dropped = *observations_.mutable_features(choices_.Below(columns_));
    observations_.add_missing_features(std::exchange(dropped, "unused"));
  }

  void ChooseOptions() {
    v1::DecodeOptions& options = *problem_.request.mutable_options();
    options.set_path_format(static_cast<v1::PathFormat>(choices_.Below(v1::PathFormat_ARRAYSIZE)));
    options.set_n_best(choices_.OneOf({0, 0, 0, 1, 2, 5, steps_ < 10 ? 100 : 3}));
    options.set_confidence(choices_.OneIn(4));
    options.set_posteriors(choices_.OneIn(4));
    options.set_filtered(choices_.OneIn(3));
    options.set_log_likelihood(choices_.OneIn(4));
  }

  void ChooseConstraint(v1::Constraint& constraint) {
    const auto step = [&](int64_t usual) {
      return choices_.OneIn(16) ? choices_.OddInteger() : usual;
    };
    const int first = choices_.Below(std::max(steps_, 1));
    constraint.set_first_step(step(first));
    if (choices_.Flag())
      constraint.set_end_step(step(std::min(steps_, first + 1 + choices_.Below(50))));
    do {
      const int state = choices_.Below(states_) + (choices_.OneIn(32) ? states_ : 0);
      if (choices_.OneIn(4)) {
        constraint.add_names(choices_.Flag() ? "l0" : "s" + std::to_string(state));
      } else {
        constraint.add_states(state);
      }
    } while (!choices_.OneIn(3) && constraint.states_size() < 3);
  }

  void Spoil(v1::Array& array) {
    if (choices_.OneIn(16)) {
      array.set_shape(choices_.Below(array.shape_size()), choices_.OddInteger());
    } else if (!array.values().empty()) {
      problem_.ordinary = false;
      const double number = choices_.OddNumber();
      const int first = choices_.Below(std::min(array.values_size(), 65'536));
      const int stride = choices_.OneOf({array.values_size(), 1, 2, columns_ + 1, 7});
      for (int i = first; i < array.values_size(); i += stride) array.set_values(i, number);
    }
  }

  Choices& choices_;
  std::minstd_rand random_;
  const int levels_;
  int states_;
  int columns_;
  int steps_;
  Problem problem_;
  v1::Model& model_ = problem_.model;
  v1::Observations& observations_ = *problem_.request.mutable_observations();
  std::vector<v1::Array*> arrays_;
};

}  // namespace

Problem ChooseProblem(Choices& choices, int max_cells) {
  return ProblemMaker(choices, max_cells).Make();
}

}  // namespace viterbi::fuzz
