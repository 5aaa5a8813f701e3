#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "tests/engine/every_target.h"
#include "tests/engine/families.h"
#include "tests/engine/oracle.h"

namespace viterbi::engine {
namespace {

constexpr SequenceOptions kAllSums{.confidence = true, .posteriors = true, .filtered = true};

// NaN if either holds one.
double LargestGap(const std::vector<double>& a, const std::vector<double>& b) {
  double gap = a.size() == b.size() ? 0 : NAN;
  for (size_t i = 0; i < a.size() && !std::isnan(gap); ++i) {
    if (!(std::abs(a[i] - b[i]) <= gap)) gap = std::abs(a[i] - b[i]);
  }
  return gap;
}

Problem TinyProblem(int seed) {
  const int states = std::array{1, 2, 3, 5, 9, 33}[seed % 6];
  return MakeProblem({.states = states,
                      .steps = 1 + seed / 6 % (states > 5 ? 2 + (states < 10) : 5),
                      .shape = kShapes[seed % 7],
                      .seed = seed,
                      .levels = seed % 4 ? 2 : 1024,
                      .zero_scores = 0.1,
                      .with_final = seed % 5 < 2,
                      .constraints = seed % 7 < 2 ? 1 : 0,
                      .given = seed % 11 < 3});
}

TEST_P(EverySimdTarget, NBestAreTheFirstOfAllPathsInTheirOrder) {
  for (int seed = 0; seed < 200; ++seed) {
    const Problem problem = TinyProblem(seed);
    const std::vector<ScoredPath> all = AllPaths(problem);
    const int count = std::array{1, 2, 7, 50, kMaxBestPaths}[seed % 5];
    const auto result = DecodeWhole(problem, {.n_best = count});
    ASSERT_EQ(result.ok(), !all.empty()) << "seed " << seed;
    if (all.empty()) continue;
    EXPECT_EQ(result->best.states, all[0].states) << "seed " << seed;
    ASSERT_EQ(result->n_best.size(), std::min<size_t>(count, all.size())) << "seed " << seed;
    for (size_t rank = 0; rank < result->n_best.size(); ++rank) {
      ASSERT_EQ(result->n_best[rank].states, all[rank].states) << "seed " << seed << " #" << rank;
      ASSERT_EQ(result->n_best[rank].log_probability, all[rank].log_probability);
    }
  }
}

TEST(Constraints, AreBlamedOnlyIfTheyComeBeforeTheDeadStep) {
  Problem problem = MakeProblem({.states = 2, .steps = 5});
  problem.scores[2 * 2] = problem.scores[2 * 2 + 1] = kImpossible;
  for (const int step : {1, 2, 3}) {
    problem.constraints = {{{step, step + 1}, {0}}};
    const absl::Status status = DecodeWhole(problem).status();
    EXPECT_EQ(status.message().find("constraints") != std::string::npos, step <= 2) << status;
  }
}

TEST(Constraints, AreMeteredWhileTheyAreSorted) {
  const Problem problem = MakeProblem({.states = 2, .steps = 5});
  const std::vector<Constraint> repeats(20'000, {{0, 1}, {0}});
  CountingMeter meter(1 << 20);
  EXPECT_TRUE(absl::IsResourceExhausted(
      DecodeWhole(problem.Compile(), problem.view(), {}, repeats, 1, &meter).status()));
}

TEST(Slices, StayShortWhenEmissionsAreCostly) {
  constexpr int kStates = 8, kColumns = 20'000, kSteps = 300;
  const Problem problem = MakeProblem({.states = kStates, .steps = 1});
  SequenceDecoder decoder(
      std::make_shared<Model>(
          problem.initial, problem.final, MakeTransitions(kStates, problem.transitions),
          MakeBernoulli(kStates, kColumns, std::vector(kStates * kColumns, 0.5))),
      {});
  const std::vector<uint8_t> bits(kSteps * kColumns);
  ASSERT_TRUE(decoder.Start({bits.data(), ElementType::kUint8, kSteps, kColumns}).ok());
  EXPECT_GT(CountSlices(decoder), kSteps / 16);
}

TEST(Slices, StayShortWhileManyConstraintsAreSortedOut) {
  const Problem problem = MakeProblem({.states = 2, .steps = 5});
  const std::vector<Constraint> repeats(20'000, {{1, 3}, {0}});
  SequenceDecoder whole(problem.Compile(), {});
  ASSERT_TRUE(whole.Start(problem.view(), repeats).ok());
  EXPECT_GT(CountSlices(whole), 50);
  StreamDecoder stream(problem.Compile(), {});
  ASSERT_TRUE(stream.Constrain(repeats).ok());
  stream.Push(problem.view());
  EXPECT_GT(CountSlices(stream), 50);
}

TEST(NBest, AreExactOnLongSequences) {
  for (const auto& [states, steps] : {std::pair{2, 40'000}, {8, 3000}, {40, 300}, {110, 40}}) {
    for (const Shape shape : {Shape::kSticky, Shape::kShifts, Shape::kChain}) {
      const Problem problem = MakeProblem(
          {.states = states, .steps = steps, .shape = shape, .levels = states == 8 ? 4 : 1 << 20});
      const auto result = DecodeWhole(problem, {.n_best = 12});
      ASSERT_TRUE(result.ok());
      EXPECT_TRUE(result->n_best[0].states == PlainViterbi(problem).Best().states);
      std::vector<double> scores;
      std::set<std::vector<StateId>> distinct;
      for (const ScoredPath& path : result->n_best) {
        EXPECT_EQ(path.log_probability, ScoreOfPath(problem, path.states));
        scores.push_back(path.log_probability);
        distinct.insert(path.states);
      }
      EXPECT_EQ(scores, PlainBestScores(problem, 12)) << states << " states";
      EXPECT_EQ(distinct.size(), 12);
    }
  }
}

TEST_P(EverySimdTarget, PosteriorsAreTheSharesOfAllPaths) {
  for (int seed = 0; seed < 120; ++seed) {
    const Problem problem = TinyProblem(seed);
    const std::vector<ScoredPath> all = AllPaths(problem);
    if (all.empty()) continue;
    double total = 0;
    for (const ScoredPath& path : all) total += std::exp(path.log_probability);
    std::vector<double> posteriors(problem.scores.size()), confidence;
    for (int step = 0; step < problem.steps(); ++step) {
      double* row = &posteriors[step * problem.states];
      for (const ScoredPath& path : all)
        row[path.states[step]] += std::exp(path.log_probability) / total;
      confidence.push_back(row[all[0].states[step]]);
    }
    const auto result = DecodeWhole(problem, kAllSums);
    ASSERT_TRUE(result.ok());
    EXPECT_NEAR(*result->log_likelihood, std::log(total), 1e-12) << "seed " << seed;
    EXPECT_LT(LargestGap(result->posteriors, posteriors), 1e-12) << "seed " << seed;
    EXPECT_LT(LargestGap(result->confidence, confidence), 1e-12) << "seed " << seed;
    EXPECT_LT(LargestGap(result->filtered, PlainForwardBackward(problem).filtered), 1e-12);
  }
}

void ExpectPlainSums(const Problem& problem) {
  const PlainSums plain = PlainForwardBackward(problem);
  const auto result = DecodeWhole(problem, kAllSums);
  ASSERT_TRUE(result.ok()) << result.status();
  EXPECT_NEAR(*result->log_likelihood, plain.log_likelihood, 1e-8);
  EXPECT_LT(LargestGap(result->posteriors, plain.posteriors), 1e-8);
  EXPECT_LT(LargestGap(result->filtered, plain.filtered), 1e-8);
}

TEST(Posterior, MatchesThePlainTwinOnEveryShape) {
  for (const Shape shape : kShapes) {
    for (const double spread : {1.0, 1024.0}) {
      ExpectPlainSums(MakeProblem({.states = 37, .steps = 40, .shape = shape, .spread = spread}));
    }
  }
  // Long enough that segments are recomputed.
  ExpectPlainSums(MakeProblem({.states = 3, .steps = 220'000, .shape = Shape::kSticky}));
}

TEST_P(EverySimdTarget, AStateThatFallsFarBehindCanStillWin) {
  Problem problem = MakeProblem({.states = 2, .steps = 201});
  problem.transitions = {0, kImpossible, kImpossible, 0};
  for (int step = 0; step < 201; ++step) problem.scores[2 * step + (step < 100)] -= 1000;
  ExpectPlainSums(problem);
  EXPECT_NEAR(DecodeWhole(problem, kAllSums)->posteriors[2 * 99 + 1], 1, 1e-12);
}

TEST_P(EverySimdTarget, AnOutlierThatSuitsAnUnreachableStateLeavesPosteriorsAlone) {
  Problem problem = MakeProblem({.states = 3, .steps = 6});
  problem.initial = {0, -1, kImpossible};
  problem.transitions = {-0.25, -1, kImpossible, -2, -0.5, kImpossible, 0, 0, 0};
  problem.scores[3 * 4] = problem.scores[3 * 4 + 1] = 0;
  const auto usual = DecodeWhole(problem, kAllSums);
  problem.scores[3 * 4] = problem.scores[3 * 4 + 1] = -9e8;
  EXPECT_LT(LargestGap(DecodeWhole(problem, kAllSums)->posteriors, usual->posteriors), 1e-12);
}

TEST(Posterior, ConfidenceHoldsNoTable) {
  constexpr int kStates = 32, kSteps = 600'000;
  const Problem problem = MakeProblem({.states = kStates, .steps = 1});
  const auto model = std::make_shared<Model>(problem.initial, problem.final,
                                             MakeTransitions(kStates, problem.transitions),
                                             MakeCategorical(kStates, 1, problem.scores));
  const std::vector<uint8_t> symbols(kSteps);
  CountingMeter meter;
  const ObservationView view{symbols.data(), ElementType::kUint8, kSteps};
  ASSERT_TRUE(DecodeWhole(model, view, {.confidence = true}, {}, 1, &meter).ok());
  EXPECT_LT(meter.peak(), kSteps * kStates * sizeof(double) / 3);
}

}  // namespace
}  // namespace viterbi::engine
