#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "server/base/status.h"
#include "tests/engine/every_target.h"
#include "tests/engine/families.h"
#include "tests/engine/oracle.h"

namespace viterbi::engine {

INSTANTIATE_TEST_SUITE_P(Engine, EverySimdTarget,
                         testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& target) { return hwy::TargetName(target.param); });

namespace {

using testing::HasSubstr;

void ExpectPlainResult(const Problem& problem, const absl::StatusOr<SequenceResult>& result) {
  const PlainViterbi plain(problem);
  if (plain.dead_step()) {
    EXPECT_EQ(ReasonOf(result.status()), "NO_PATH");
    EXPECT_EQ(StepOf(result.status()), plain.dead_step());
  } else if (const ScoredPath best = plain.Best(); best.states.empty()) {
    EXPECT_EQ(ReasonOf(result.status()), "NO_FINAL_STATE");
  } else {
    ASSERT_TRUE(result.ok()) << result.status();
    EXPECT_TRUE(result->best.states == best.states);
    EXPECT_EQ(result->best.log_probability, best.log_probability);
  }
}

TEST_P(EverySimdTarget, OptimalAgainstBruteForceWithTiesZerosAndFinal) {
  int with_path = 0;
  for (int seed = 0; seed < 300; ++seed) {
    const int states = std::array{1, 2, 3, 4, 5, 8, 9, 17, 33}[seed % 9];
    const Problem problem = MakeProblem({.states = states,
                                         .steps = 1 + seed % (states > 5 ? 3 : 5),
                                         .shape = kShapes[seed / 9 % 9],
                                         .seed = seed,
                                         .levels = 2,
                                         .zero_scores = 0.15,
                                         .with_final = seed % 2 == 0,
                                         .constraints = seed % 4 == 0 ? 2 : 0,
                                         .given = seed % 5 == 0});
    const std::vector<ScoredPath> paths = AllPaths(problem);
    const auto result = DecodeWhole(problem);
    ASSERT_EQ(result.ok(), !paths.empty()) << "seed " << seed << ": " << result.status();
    if (paths.empty()) continue;
    ++with_path;
    EXPECT_EQ(result->best.states, paths[0].states) << "seed " << seed;
    EXPECT_EQ(result->best.log_probability, paths[0].log_probability) << "seed " << seed;
  }
  EXPECT_GT(with_path, 150);
}

TEST_P(EverySimdTarget, RepeatableWhicheverKernelIsChosen) {
  int seed = 0;
  for (const int states :
       {1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 13, 16, 17, 23, 32, 33, 49, 64, 100, 131, 203, 1030}) {
    for (const Shape shape : kShapes) {
      SCOPED_TRACE(testing::Message() << states << " states, seed " << ++seed);
      const int steps =
          states <= 32 ? 250 + seed * 37 % (20000 / (states + 6)) : (states < 1000 ? 150 : 12);
      const Problem problem = MakeProblem({.states = states,
                                           .steps = steps,
                                           .shape = shape,
                                           .seed = seed,
                                           .levels = seed % 2 ? 4 : 1 << 20,
                                           .spread = std::array{0.25, 4.0, 64.0, 1.0}[seed % 4],
                                           .zero_scores = seed % 5 == 0 && states > 4 ? 0.1 : 0,
                                           .with_final = seed % 3 == 0,
                                           .constraints = seed % 7 == 0 ? 3 : 0});
      ExpectPlainResult(problem, DecodeWhole(problem));
    }
  }
}

// Long enough to settle on the way, and for paths that never merge, to evict and recompute.
TEST(Sequence, RepeatableOverManySegmentsAndWorkers) {
  for (const auto& [states, steps] : {std::pair{2, 600'000}, {7, 300'000}, {34, 85'000}}) {
    for (const Shape shape : {Shape::kSticky, Shape::kBand, Shape::kChain, Shape::kCycle}) {
      SCOPED_TRACE(testing::Message() << states << " states, shape " << static_cast<int>(shape));
      const Problem problem = MakeProblem({.states = states,
                                           .steps = steps,
                                           .shape = shape,
                                           .levels = 16,
                                           .spread = 1,
                                           .constraints = 1});
      const auto alone = DecodeWhole(problem);
      ExpectPlainResult(problem, alone);
      const auto shared = DecodeWhole(problem, {}, /*workers=*/3);
      ASSERT_TRUE(alone.ok() && shared.ok()) << shared.status();
      EXPECT_TRUE(shared->best.states == alone->best.states);
      EXPECT_EQ(shared->best.log_probability, alone->best.log_probability);
    }
  }
}

TEST(Sequence, GivenTransitionsServeWorkersAndEvictedSegments) {
  const Problem problem =
      MakeProblem({.states = 5, .steps = 100'000, .shape = Shape::kSticky, .given = true});
  const PlainSums sums = PlainForwardBackward(problem);
  for (const int n_best : {0, 2}) {
    const auto result = DecodeWhole(problem, {.n_best = n_best, .posteriors = true}, /*workers=*/3);
    ExpectPlainResult(problem, result);
    for (size_t i = 0; i < sums.posteriors.size(); ++i) {
      ASSERT_NEAR(result->posteriors[i], sums.posteriors[i], 1e-8) << i;
    }
  }
}

TEST(Sequence, APartIsRedoneIfItsGuessWasWrongInASingleState) {
  constexpr int kStates = 33, kSteps = 30'000;
  for (const int odd : {0, 17, kStates - 1}) {
    Problem problem{.states = kStates,
                    .initial = std::vector(kStates, 0.0),
                    .transitions = std::vector(kStates * kStates, kImpossible),
                    .final = std::vector(kStates, kImpossible),
                    .scores = std::vector(kSteps * kStates, 0.0),
                    .constraints = {}};
    for (int state = 0; state < kStates; ++state) problem.transitions[state * (kStates + 1)] = 0;
    problem.initial[odd] = -1;
    problem.final[odd] = 0;
    problem.scores[odd] = -2;
    EXPECT_EQ(DecodeWhole(problem, {}, /*workers=*/2).value().best.log_probability, -3) << odd;
  }
}

TEST(Sequence, EdgesAndMatrixGiveTheSamePath) {
  const Problem problem = MakeProblem({.states = 70, .steps = 99, .shape = Shape::kShifts});
  std::vector<Edge> edges;
  for (int i = 70 * 70 - 1; i >= 0; --i) edges.push_back({i / 70, i % 70, problem.transitions[i]});
  const auto model = std::make_shared<Model>(problem.initial, problem.final,
                                             MakeTransitions(70, std::span<const Edge>(edges)),
                                             MakeScores(70, ScoreScale::kLog));
  ExpectPlainResult(problem, DecodeWhole(model, problem.view()));
}

TEST_P(EverySimdTarget, ImpossibleIsSaidAtTheFirstDeadStep) {
  for (const int states : {2, 6, 40}) {
    for (const int dead : {0, 1, 700, 2999}) {
      Problem problem = MakeProblem({.states = states, .steps = 3000});
      std::fill_n(&problem.scores[dead * states], states, -1e30);
      problem.scores.back() = dead == 700 ? NAN : problem.scores.back();
      const absl::Status status = DecodeWhole(problem, {}, /*workers=*/2).status();
      EXPECT_TRUE(absl::IsFailedPrecondition(status)) << status;
      EXPECT_EQ(StepOf(status), dead);
    }
  }
}

TEST_P(EverySimdTarget, AnOutlierCostsNoPrecision) {
  for (const int states : {2, 6, 40}) {
    Problem problem = MakeProblem({.states = states, .steps = 600, .shape = Shape::kSticky});
    // Differences this small vanish when added to 9e8.
    for (double& score : problem.scores) score *= 0x1p-12;
    std::fill(problem.initial.begin(), problem.initial.end(), 0);
    std::fill_n(&problem.scores[300 * states], states, -9e8);
    std::fill_n(&problem.scores[0], states, 9e8);
    Problem plain = problem;
    for (const int step : {0, 300}) std::fill_n(&plain.scores[step * states], states, 0);
    ExpectPlainResult(plain, DecodeWhole(problem));
  }
}

TEST_P(EverySimdTarget, AScoreIsGivenWhileFloat64HoldsItAndRefusedAfter) {
  const std::vector<double> zeros(4), means{0, 1e50}, variances(2, 1e-110);
  const auto model = std::make_shared<Model>(
      std::span(zeros).first(2), std::span<double>(), MakeTransitions(2, zeros),
      MakeGaussian({.states = 2, .columns = 1, .means = means, .variances = variances}));
  const auto decode = [&](int outliers, double outlier) {
    std::vector<double> values(1000);
    std::fill_n(&values[700], outliers, outlier);
    return DecodeWhole(model, {.data = values.data(), .steps = 1000});
  };
  EXPECT_NEAR(decode(1, 1e99).value().best.log_probability / -5e307, 1, 1e-14);
  const absl::Status one_step = decode(1, 1e100).status(), in_all = decode(4, 1e99).status();
  EXPECT_EQ(StepOf(one_step), 700);

  // A stream's sum may overflow before it breaks off, and its own checkpoint must still be taken.
  const std::vector<double> outliers(4, 1e99);
  StreamDecoder first(model, {}), second(model, {});
  StreamUpdate joined;
  first.Push({.data = outliers.data(), .steps = 4});
  ASSERT_TRUE(Drain(first, joined).ok());
  ASSERT_TRUE(second.Resume(first.Checkpoint()).ok());
  second.Push({.data = outliers.data(), .steps = first.unsettled_steps()});
  ASSERT_TRUE(Drain(second, joined).ok());
  second.Close();

  for (const absl::Status& status : {one_step, in_all, Drain(second, joined)}) {
    EXPECT_EQ(ReasonOf(status), "BAD_OBSERVATION");
    EXPECT_THAT(std::string(status.message()), HasSubstr("float64"));
  }
}

TEST(Sequence, ScoreDoesNotDriftOverTenMillionSteps) {
  const std::vector<double> half(4, std::log(0.5)), emits{-0.1, -2.3, -1.7, -0.3};
  const auto model =
      std::make_shared<Model>(std::span(half).first(2), std::span<double>(),
                              MakeTransitions(2, half), MakeCategorical(2, 2, emits));
  const std::vector<uint8_t> zeros(10'000'000);
  CountingMeter meter;
  const auto result =
      DecodeWhole(model, {zeros.data(), ElementType::kUint8, 10'000'000}, {}, {}, 1, &meter);
  ASSERT_TRUE(result.ok());
  EXPECT_NEAR(result->best.log_probability / 1e7, std::log(0.5) - 0.1, 3e-10);
  EXPECT_LT(meter.peak(), 4 * zeros.size() + (4 << 20));
  EXPECT_EQ(meter.held(), 0);
}

TEST(Sequence, AChainThatNeverMergesNeedsNoWholeTable) {
  constexpr int kStates = 4000, kSteps = 12000;
  std::vector<Edge> edges;
  std::vector<double> initial(kStates, kImpossible), means, variances(kStates, 1), values;
  initial[0] = 0;
  for (int state = 0; state < kStates; ++state) {
    edges.push_back({state, state, -0.5});
    if (state > 0) edges.push_back({state - 1, state, -1});
    means.push_back(state % 5 * 4);
  }
  std::vector<StateId> truth;
  for (int step = 0; step < kSteps; ++step) {
    truth.push_back(step / 3);
    values.push_back(means[step / 3]);
  }
  const auto model = std::make_shared<Model>(
      initial, std::span<double>(), MakeTransitions(kStates, std::span<const Edge>(edges)),
      MakeGaussian({.states = kStates, .columns = 1, .means = means, .variances = variances}));
  CountingMeter meter;
  const auto result =
      DecodeWhole(model, {.data = values.data(), .steps = kSteps}, {}, {}, 1, &meter);
  ASSERT_TRUE(result.ok());
  EXPECT_TRUE(result->best.states == truth);
  EXPECT_LT(meter.peak(), 32 << 20);  // The table would take 384 MB.
}

TEST(Sequence, ADecoderServesOneSequenceAfterAnother) {
  const Problem problem = MakeProblem({.states = 5, .steps = 40});
  SequenceDecoder decoder(problem.Compile(), {.n_best = 2, .confidence = true});
  for (const int steps : {40, 0, 3, 1, 40}) {
    const Constraint late{{0, 41}, {0}};
    const absl::Status refusal = decoder.Start(problem.view(), {late});
    EXPECT_THAT(std::string(refusal.message()), HasSubstr("step 40, past the end"));
    Problem part = problem;
    part.scores.resize(steps * 5);
    ASSERT_TRUE(decoder.Start(part.view()).ok());
    while (!*decoder.Advance()) {
    }
    const ScoredPath expected = steps == 0 ? ScoredPath() : PlainViterbi(part).Best();
    EXPECT_EQ(decoder.result().best.states, expected.states);
    EXPECT_EQ(decoder.result().n_best[0].log_probability, expected.log_probability);
    EXPECT_EQ(decoder.result().confidence.size(), steps);
  }
}

TEST(Sequence, EveryRefusalOfMemoryIsReportedAndNothingLeaks) {
  for (const int states : {3, 34}) {
    const Problem problem = MakeProblem({.states = states, .steps = 500, .constraints = 2});
    const SequenceOptions options{.n_best = 3, .confidence = true, .filtered = true};
    const std::vector<StateId> expected = PlainViterbi(problem).Best().states;
    bool passed = false;
    for (size_t limit = 0; !passed; limit += 3001) {
      CountingMeter meter(limit);
      const auto result =
          DecodeWhole(problem.Compile(), problem.view(), options, problem.constraints, 1, &meter);
      passed = result.ok();
      ASSERT_TRUE(passed ? result->best.states == expected
                         : absl::IsResourceExhausted(result.status()));
      ASSERT_EQ(meter.held(), 0);
    }
  }
}

}  // namespace
}  // namespace viterbi::engine
