#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <functional>
#include <numbers>
#include <random>

#include "server/base/status.h"
#include "server/engine/emissions/composed.h"
#include "server/engine/emissions/covariance.h"
#include "server/engine/input/to_doubles.h"
#include "tests/engine/every_target.h"
#include "tests/engine/families.h"
#include "tests/engine/problem.h"

namespace viterbi::engine {
namespace {

using Real = long double;
using Numbers = std::vector<double>;

constexpr int kStates = 11, kSteps = 2 * kGroup;

Numbers Uniform(size_t count, double low, double high, int seed) {
  std::mt19937 random(seed);
  Numbers numbers(count);
  for (double& number : numbers) number = std::uniform_real_distribution(low, high)(random);
  return numbers;
}

Numbers Rounded(Numbers numbers) {
  for (double& number : numbers) number = std::round(number);
  return numbers;
}

Real TimesLog(Real count, Real value) { return count == 0 ? 0 : count * std::log(value); }

// Checks both layouts against `density`, and against each other bit for bit, first as given and
// then with more values missing.
void ExpectDensity(const Emitter& emitter, Numbers values,
                   const std::function<Real(int state, const double* values)>& density) {
  const int columns = emitter.columns();
  values.resize(kSteps * columns + kGroup);
  for (const bool holed : {false, true}) {
    if (holed && !emitter.domain(0).may_be_missing) return;
    for (int i = 3; holed && i < kSteps * columns; i += 7) values[i] = NAN;
    if (holed) std::fill_n(&values[columns], columns, NAN);
    const bool missing = std::ranges::any_of(values, [](double x) { return std::isnan(x); });
    AlignedDoubles scratch(emitter.scratch_doubles(kSteps, missing)), across(values.size());
    AlignedDoubles rows(kSteps * Padded(kStates)), groups(kSteps * kStates);
    const auto place = [](int step, int index, int count) {
      return (step / kGroup * count + index) * kGroup + step % kGroup;
    };
    for (int i = 0; i < kSteps * columns; ++i)
      across[place(i / columns, i % columns, columns)] = values[i];
    emitter.ScoreRows({values.data(), kSteps, missing, scratch.data(), rows.data()});
    emitter.ScoreGroups({across.data(), kSteps / kGroup, missing, scratch.data(), groups.data()});
    for (int step = 0; step < kSteps; ++step) {
      for (int state = 0; state < kStates; ++state) {
        const double score = rows[step * Padded(kStates) + state];
        const double expected = density(state, &values[step * columns]);
        ASSERT_EQ(score, groups[place(step, state, kStates)]);
        ASSERT_TRUE(score == expected || std::abs(score - expected) < 3e-10 + 4e-15 * -score)
            << "step " << step << ", state " << state << ": " << score << " is off by "
            << score - expected;
      }
    }
  }
}

// For families whose columns are independent: `term` takes a parameter's index and a value.
void ExpectColumnDensity(const Emitter& emitter, const Numbers& values,
                         const std::function<Real(int, Real)>& term) {
  ExpectDensity(emitter, values, [&](int state, const double* x) {
    Real sum = 0;
    for (int column = 0; column < emitter.columns(); ++column) {
      if (!std::isnan(x[column])) sum += term(state * emitter.columns() + column, x[column]);
    }
    return sum;
  });
}

TEST_P(EverySimdTarget, CategoricalAndScores) {
  for (const int symbols : {2, 4, 8, 9, 16, 31, 32}) {
    Numbers weights = Uniform(kStates * symbols, -5, 0, 1);
    weights[1] = kImpossible;
    ExpectColumnDensity(*MakeCategorical(kStates, symbols, weights),
                        Rounded(Uniform(kSteps, 0, symbols - 1, 2)),
                        [&](int state, Real x) { return weights[state * symbols + x]; });
  }
  Numbers values = Uniform(kSteps * kStates, 0, 3, 3);
  values[0] = 0, values[1] = 4e-320, values[2] = 1e300;
  ExpectDensity(*MakeScores(kStates, ScoreScale::kProbability), values,
                [](int state, const double* x) { return std::log(Real{x[state]}); });
  values[2] = -1e9, values[3] = kImpossible;
  ExpectDensity(*MakeScores(kStates, ScoreScale::kLog), values, [](int state, const double* x) {
    return x[state] <= -1e9 ? kImpossible : x[state];
  });
}

TEST_P(EverySimdTarget, BernoulliAndExponential) {
  Numbers chances = Uniform(kStates * 3, 0, 1, 1);
  chances[0] = 0, chances[4] = 1;
  ExpectColumnDensity(
      *MakeBernoulli(kStates, 3, chances), Rounded(Uniform(kSteps * 3, 0, 1, 2)),
      [&](int i, Real x) { return std::log(x == 1 ? chances[i] : 1 - Real{chances[i]}); });
  const Numbers rates = Uniform(kStates * 3, 0.01, 9, 3);
  ExpectColumnDensity(*MakeExponential(kStates, 3, rates), Uniform(kSteps * 3, 0, 5, 4),
                      [&](int i, Real x) { return std::log(rates[i]) - rates[i] * x; });
}

TEST_P(EverySimdTarget, PoissonAndGammaKeepTheirPrecisionAtAnySize) {
  for (const double size : {3.0, 4096.0, 1e7}) {
    const double low = std::max(0.0, size - 3 * std::sqrt(size)), high = size + 3 * std::sqrt(size);
    Numbers means = Uniform(kStates * 2, low, high, 1);
    Numbers values = Rounded(Uniform(kSteps * 2, low, high, 2));
    values[0] = 0, means[0] = 0, means[2] = size / 100;
    ExpectColumnDensity(*MakePoisson(kStates, 2, means), values, [&](int i, Real x) {
      return TimesLog(x, means[i]) - means[i] - std::lgamma(x + 1);
    });
    means[0] = 1, means[2] = 2;
    const Numbers rates = Uniform(kStates * 2, 0.9999, 1.0001, 3);
    ExpectColumnDensity(*MakeGamma(kStates, 2, means, rates), values, [&](int i, Real x) {
      const Real shape = means[i], rate = rates[i];
      return TimesLog(shape - 1, x) - rate * x + shape * std::log(rate) - std::lgamma(shape);
    });
  }
}

TEST_P(EverySimdTarget, MultinomialKeepsItsPrecisionAtAnySize) {
  for (const double size : {2.0, 1365.0, 1e7}) {
    const double noise = std::min(1.0, 2 / std::sqrt(size));
    Numbers chances = Uniform(kStates * 3, (1 - noise) / 3, (1 + noise) / 3, 1);
    Numbers values = Rounded(Uniform(kSteps * 3, size * (1 - noise), size * (1 + noise), 2));
    chances[0] = 0, values[0] = 0;
    ExpectDensity(*MakeMultinomial(kStates, 3, chances), values, [&](int state, const double* x) {
      Real sum = std::lgamma(Real{x[0]} + x[1] + x[2] + 1);
      if (std::isnan(sum)) return Real{0};
      for (int i = 0; i < 3; ++i)
        sum += TimesLog(x[i], chances[state * 3 + i]) - std::lgamma(Real{x[i]} + 1);
      return sum;
    });
  }
}

// Conditions on one observed column after another.
Real NormalDensity(const double* x, const double* means, const double* covariance, int columns) {
  std::vector<Real> mean(means, means + columns),
      matrix(covariance, covariance + columns * columns);
  Real sum = 0;
  for (int k = 0; k < columns; ++k) {
    if (std::isnan(x[k])) continue;
    const Real variance = matrix[k * columns + k], miss = x[k] - mean[k];
    sum -= (miss * miss / variance + std::log(2 * std::numbers::pi_v<Real> * variance)) / 2;
    for (int i = k + 1; i < columns; ++i) {
      const Real gain = matrix[i * columns + k] / variance;
      mean[i] += gain * miss;
      for (int j = k + 1; j < columns; ++j)
        matrix[i * columns + j] -= gain * matrix[k * columns + j];
    }
  }
  return sum;
}

TEST_P(EverySimdTarget, GaussiansAndMixturesOnDataOffsetByAMillion) {
  for (int variant = 0; variant < 8; ++variant) {
    SCOPED_TRACE(variant);
    const int columns = variant & 1 ? 4 : 1, components = variant & 2 ? 3 : 1;
    const bool full = variant & 4;
    const int count = kStates * components, cells = columns * columns;
    const Numbers means = Uniform(count * columns, 1e6 - 3, 1e6 + 3, 1);
    const Numbers variances = Uniform(count * columns, 1, 2, 2);
    Numbers weights = components > 1 ? Uniform(count, 0, 1, 3) : Numbers(), matrices(count * cells);
    if (components > 1) weights[0] = 0;
    for (int i = 0; i < count * cells; ++i) {
      const int row = i % cells / columns, column = i % columns;
      matrices[i] =
          row == column ? variances[i / columns] : full * 0.3 * std::sin(i / cells + row + column);
    }
    const auto emitter = MakeGaussian({kStates, components, columns, weights, means,
                                       full ? Numbers() : variances, full ? matrices : Numbers()});
    ExpectDensity(
        *emitter, Uniform(kSteps * columns, 1e6 - 4, 1e6 + 4, 4), [&](int state, const double* x) {
          Real sum = 0;
          for (int i = state * components; i < (state + 1) * components; ++i) {
            sum += (components > 1 ? weights[i] : 1) *
                   std::exp(NormalDensity(x, &means[i * columns], &matrices[i * cells], columns));
          }
          return std::log(sum);
        });
  }
  EXPECT_TRUE(IsPositiveDefinite(2, Numbers{1e-20, 0, 0, 1e20}));
  EXPECT_FALSE(IsPositiveDefinite(2, Numbers{1, 1, 1, 1}));
  EXPECT_FALSE(IsPositiveDefinite(2, Numbers{1, 2, 2, 1}));
}

// Step t lacks about t / 16 of its columns, which takes in both ways of leaving some out. In every
// other state the last column all but repeats the one before, and one of the two is always missing.
TEST_P(EverySimdTarget, FullCovariancesWithAnyShareOfColumnsMissing) {
  constexpr int kColumns = 24, kCells = kColumns * kColumns;
  const Numbers means = Uniform(kStates * kColumns, -1, 1, 1);
  Numbers matrices(kStates * kCells), values = Uniform(kSteps * kColumns, -2, 2, 2);
  for (int i = 0; i < kStates * kCells; ++i) {
    const int state = i / kCells, last = kColumns - 1 - state % 2;
    const int row = i % kCells / kColumns, column = i % kColumns;
    matrices[i] =
        std::pow(0.4 + 0.05 * state, std::abs(std::min(row, last) - std::min(column, last)));
    if (row == column) matrices[i] += 1e-12;
  }
  const Numbers draws = Uniform(values.size(), 0, kSteps, 3);
  for (int i = 0; i < kSteps * kColumns; ++i) {
    const int step = i / kColumns;
    if (draws[i] < step || i % kColumns == kColumns - 1) values[i] = NAN;
  }
  const auto emitter = MakeGaussian(
      {.states = kStates, .columns = kColumns, .means = means, .covariances = matrices});
  ExpectDensity(*emitter, values, [&](int state, const double* x) {
    return NormalDensity(x, &means[state * kColumns], &matrices[state * kCells], kColumns);
  });
}

// Columns: a count, a positive number, a count and a symbol.
std::unique_ptr<const Emitter> MixedColumns(int rows, const Numbers& rates,
                                            const Numbers& weights) {
  std::vector<EmitterPart> parts;
  parts.push_back({MakePoisson(rows, 2, rates), {2, 0}});
  parts.push_back({MakeCategorical(rows, 2, weights), {3}});
  parts.push_back({MakeExponential(rows, 1, rates), {1}});
  return MakeProduct(std::move(parts));
}

TEST_P(EverySimdTarget, TiedRowsOfPartsAddUpTheirDensities) {
  for (const int rows : {1, 3, 20}) {
    const Numbers rates = Uniform(rows * 2, 0.5, 4, 1), weights = Uniform(rows * 2, -3, 0, 2);
    std::vector<int32_t> row_of_state(kStates);
    for (int state = 0; state < kStates; ++state) row_of_state[state] = state * 7 % rows;
    Numbers values = Rounded(Uniform(kSteps * 4, 0, 1, 3));
    for (int step = 0; step < kSteps; ++step)
      values[step * 4] += step, values[step * 4 + 1] += 0.25;
    const auto count = [](Real x, Real rate) {
      return x * std::log(rate) - rate - std::lgamma(x + 1);
    };
    const auto on_grid = [](Real term) { return std::isnan(term) ? 0 : OnGrid(term); };
    const auto observed = [](Real term) { return std::isnan(term) ? 0 : term; };
    ExpectDensity(*MakeTied(MixedColumns(rows, rates, weights), row_of_state), values,
                  [&](int state, const double* x) {
                    const int row = row_of_state[state];
                    return on_grid(observed(count(x[2], rates[2 * row])) +
                                   observed(count(x[0], rates[2 * row + 1]))) +
                           on_grid(std::log(Real{rates[row]}) - rates[row] * x[1]) +
                           on_grid(std::isnan(x[3]) ? 0 : weights[2 * row + x[3]]);
                  });
  }
}

TEST_P(EverySimdTarget, OrdinaryDataOfMixedColumnsKeepTheLanes) {
  const auto emitter = MixedColumns(1, {1, 1}, {0, 0});
  Numbers ordinary;
  for (int step = 0; step < kSteps; ++step) ordinary.insert(ordinary.end(), {7, 2.5, NAN, 1});
  const auto any_outside = [&](Numbers values) {
    Numbers lanes(values.size() + kGroup);
    const Screening across =
        LoadLanes({.data = values.data(), .steps = 2, .columns = 4}, {0, 2, 4, 6, 8, 10, 12, 14}, 4,
                  emitter->domains(), lanes.data());
    const Screening along = Screen(values.data(), values.size(), emitter->domains());
    EXPECT_TRUE(across.any_missing && along.any_missing);
    EXPECT_EQ(across.any_outside, along.any_outside);
    return across.any_outside;
  };
  EXPECT_FALSE(any_outside(ordinary));
  for (size_t i = 0; i < ordinary.size(); ++i) {
    Numbers values = ordinary;
    values[i] = std::array{2.5, -1.0, 0.5, 2.0}[i % 4];
    EXPECT_TRUE(any_outside(values)) << i;
  }
}

std::shared_ptr<const Model> WithEmitter(std::unique_ptr<const Emitter> emitter) {
  const Problem problem = MakeProblem({.states = emitter->states(), .steps = 1});
  return std::make_shared<Model>(problem.initial, problem.final,
                                 MakeTransitions(problem.states, problem.transitions),
                                 std::move(emitter));
}

TEST_P(EverySimdTarget, ABadValueIsRefusedWithItsStepAndColumn) {
  const auto model = WithEmitter(MakePoisson(2, 2, Numbers{1, 2, 3, 4}));
  for (const auto& [value, text] :
       {std::pair{-1.0, "-1"}, {2.0000001, "2.0000001"}, {INFINITY, "inf"}}) {
    for (const int step : {0, 1234, 1999}) {
      Numbers values(2 * 2000, 1);
      values[2 * step + 1] = value;
      const auto status =
          DecodeWhole(model, {.data = values.data(), .steps = 2000, .columns = 2}).status();
      EXPECT_EQ(StepOf(status), step);
      EXPECT_THAT(std::string(status.message()),
                  testing::HasSubstr(std::string("column 1 is ") + text + ";"));
    }
  }
  const auto gamma = WithEmitter(MakeGamma(1, 2, Numbers{0.5, 1}, Numbers{1, 1}));
  const Numbers values{1, 0, 0, 1};
  EXPECT_EQ(StepOf(DecodeWhole(gamma, {.data = values.data(), .steps = 2, .columns = 2}).status()),
            1);
}

template <class T>
void ExpectSameAsDoubles(ElementType type) {
  const auto model = WithEmitter(MakePoisson(3, 2, Uniform(6, 1, 9, 1)));
  Numbers values = Rounded(Uniform(2 * 5000, 0, 9, 2));
  // The typed copy starts at an odd address, and also comes as swapped columns.
  std::vector<std::byte> bytes(1 + values.size() * sizeof(T));
  for (size_t i = 0; i < values.size(); ++i) {
    const bool missing = (i >= 2000 && i < 2020) || i == 7001;
    T element = static_cast<T>(values[i]);
    if (missing)
      element = std::is_integral_v<T> ? std::numeric_limits<T>::max()
                                      : std::numeric_limits<T>::quiet_NaN();
    if (missing) values[i] = NAN;
    std::memcpy(&bytes[1 + i * sizeof(T)], &element, sizeof(T));
  }
  ObservationView typed{&bytes[1], type, 5000, 2, {}, /*largest_is_missing=*/true};
  const int32_t swapped[] = {1, 0};
  for (int round = 0; round < 2; ++round) {
    const auto expected = DecodeWhole(model, {.data = values.data(), .steps = 5000, .columns = 2});
    const auto result = DecodeWhole(model, typed);
    ASSERT_TRUE(result.ok() && expected.ok()) << result.status();
    EXPECT_EQ(result->best.log_probability, expected->best.log_probability);
    EXPECT_TRUE(result->missing == (std::vector<StepRange>{{1000, 1010}}));
    for (size_t i = 0; i < values.size(); i += 2) std::swap(values[i], values[i + 1]);
    typed.column_map = swapped;
  }
}

TEST_P(EverySimdTarget, EveryElementTypeReadsAlike) {
  ExpectSameAsDoubles<uint8_t>(ElementType::kUint8);
  ExpectSameAsDoubles<int8_t>(ElementType::kInt8);
  ExpectSameAsDoubles<uint16_t>(ElementType::kUint16);
  ExpectSameAsDoubles<int16_t>(ElementType::kInt16);
  ExpectSameAsDoubles<uint32_t>(ElementType::kUint32);
  ExpectSameAsDoubles<int32_t>(ElementType::kInt32);
  ExpectSameAsDoubles<uint64_t>(ElementType::kUint64);
  ExpectSameAsDoubles<int64_t>(ElementType::kInt64);
  ExpectSameAsDoubles<float>(ElementType::kFloat32);
}

}  // namespace
}  // namespace viterbi::engine
