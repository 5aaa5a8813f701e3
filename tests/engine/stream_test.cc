#include <gmock/gmock.h>

#include <algorithm>
#include <array>

#include "server/base/status.h"
#include "tests/engine/every_target.h"
#include "tests/engine/oracle.h"

namespace viterbi::engine {
namespace {

void ExpectExactSettling(const Problem& problem, int chunk_steps, StreamOptions options = {}) {
  const PlainViterbi plain(problem);
  options.provisional = true;
  StreamDecoder decoder(problem.Compile(), options);
  StreamUpdate joined;
  for (int step = 0; step < problem.steps();) {
    const int steps = std::min(chunk_steps, problem.steps() - step);
    decoder.Push(problem.view().Slice(step, steps));
    const absl::Status status = Drain(decoder, joined);
    step += steps;
    if (plain.dead_step() && *plain.dead_step() < step) {
      EXPECT_EQ(StepOf(status), plain.dead_step());
      return;
    }
    ASSERT_TRUE(status.ok()) << status;
    ASSERT_EQ(joined.settled.size(), plain.AgreedSteps(step)) << "after " << step;
    std::vector<StateId> guess = joined.settled;
    guess.insert(guess.end(), joined.provisional.begin(), joined.provisional.end());
    ASSERT_TRUE(guess == plain.BestPrefix(step)) << "after " << step;
  }
  decoder.Close();
  ASSERT_TRUE(Drain(decoder, joined).ok());
  EXPECT_TRUE(joined.settled == plain.Best().states);
  EXPECT_EQ(joined.log_probability, plain.Best().log_probability);
}

TEST(Stream, AFailedChunkGivesTheFilteredRowsOfTheStepsThatItConsumed) {
  constexpr int kStates = 3, kSteps = 20'000;
  Problem problem = MakeProblem({.states = kStates, .steps = kSteps});
  std::fill_n(problem.scores.end() - kStates, kStates, kImpossible);
  StreamDecoder decoder(problem.Compile(), {.filtered = true});
  decoder.Push(problem.view());
  absl::StatusOr<bool> done = false;
  while (done.ok() && !*done) done = decoder.Advance();
  EXPECT_EQ(StepOf(done.status()), kSteps - 1);
  const StreamUpdate update = decoder.TakeUpdate();
  EXPECT_GT(update.steps_received, kSteps / 2);
  EXPECT_EQ(std::ssize(update.filtered), update.steps_received * kStates);
}

TEST(Stream, SettledIsFinalAndComesAsSoonAsAllPathsAgree) {
  int seed = 0;
  for (const int states : {1, 2, 5, 12, 17, 40}) {
    for (const Shape shape : kShapes) {
      SCOPED_TRACE(testing::Message() << states << " states, seed " << ++seed);
      const int chunk_steps = std::array{1, 2, 7, 300}[seed % 4];
      ExpectExactSettling(MakeProblem({.states = states,
                                       .steps = chunk_steps < 300 ? 120 : 1000,
                                       .shape = shape,
                                       .seed = seed,
                                       .levels = seed % 3 ? 1 << 20 : 4,
                                       .zero_scores = seed % 5 == 0 ? 0.02 : 0}),
                          chunk_steps);
    }
  }
}

// The windows hold enough segments for Traceback to leave shortcuts, which each death outdates.
TEST(Stream, SettlesExactlyAsLongRivalsDieOneByOne) {
  constexpr int kLifeSteps = 700, kDeaths = 3;
  int seed = 0;
  for (const int states : {4, 6, 34}) {
    for (const int chunk_steps : {13, 150}) {
      SCOPED_TRACE(testing::Message() << states << " states, seed " << ++seed);
      Problem problem = MakeProblem({.states = states,
                                     .steps = kLifeSteps * (kDeaths + 1),
                                     .shape = Shape::kChain,
                                     .seed = seed});
      for (int state = 0; state < kDeaths; ++state) {
        // Each takes over early in its predecessor's life, and outlives it.
        problem.scores[(kLifeSteps * state + 50) * states + state + 1] = kImpossible;
        for (int later = state + 2; later < states; ++later) {
          problem.scores[(kLifeSteps * state + 50) * states + later] = kImpossible;
        }
        problem.scores[kLifeSteps * (state + 1) * states + state] = kImpossible;
      }
      ExpectExactSettling(problem, chunk_steps, {.trellis_bytes = 64});
    }
  }
}

// Two halves that never meet, until one dies long after their records were evicted.
TEST(Stream, SettlesAcrossEvictedSegments) {
  int seed = 0;
  for (const int half : {1, 3, 6, 20}) {
    for (const int chunk_steps : {7, 100, 1500}) {
      SCOPED_TRACE(testing::Message() << half << " states a half, seed " << ++seed);
      const int states = 2 * half;
      Problem problem = MakeProblem({.states = states, .steps = 1500, .seed = seed, .levels = 8});
      for (int i = 0; i < states * states; ++i) {
        if (i / states / half != i % states / half) problem.transitions[i] = kImpossible;
      }
      std::fill_n(&problem.scores[(1200 + seed) * states], half, kImpossible);
      // These options keep the input, without which nothing could be evicted.
      ExpectExactSettling(
          problem, chunk_steps,
          {.max_lag_steps = 1500, .resumable = true, .trellis_bytes = size_t{100} * half * half});
    }
  }
}

// Steps as costly as these make a stream frugal, and its first segments are never evicted.
TEST(Stream, AFrugalOneSettlesAcrossEvictedSegmentsToo) {
  constexpr int kStates = 900, kHalf = kStates / 2;
  Problem problem = MakeProblem({.states = kStates, .steps = 100, .levels = 8});
  for (int i = 0; i < kStates * kStates; ++i) {
    if (i / kStates / kHalf != i % kStates / kHalf) problem.transitions[i] = kImpossible;
  }
  std::fill_n(&problem.scores[90 * kStates], kHalf, kImpossible);
  ExpectExactSettling(problem, 7,
                      {.max_lag_steps = 100, .resumable = true, .trellis_bytes = 300'000});
}

TEST(Stream, OneLongChunkKeepsNearItsTrellisBytes) {
  const Problem problem = MakeProblem({.states = 100, .steps = 10'000});
  CountingMeter meter;
  StreamDecoder decoder(problem.Compile(), {.trellis_bytes = 1 << 16}, &meter);
  StreamUpdate joined;
  decoder.Push(problem.view());
  ASSERT_TRUE(Drain(decoder, joined).ok());
  EXPECT_LT(meter.peak(), 1 << 17);
}

TEST_P(EverySimdTarget, RepeatableWhateverTheChunks) {
  int seed = 0;
  for (const int states : {2, 4, 11, 35}) {
    for (const Shape shape : {Shape::kSticky, Shape::kHoles, Shape::kChain}) {
      const Problem problem = MakeProblem({.states = states,
                                           .steps = 1500,
                                           .shape = shape,
                                           .seed = ++seed,
                                           .levels = 4,
                                           .constraints = seed % 2});
      const auto whole = DecodeWhole(problem, {.filtered = true});
      for (const int max_chunk : {3, 900}) {
        const auto streamed = DecodeInChunks(problem, {.filtered = true}, max_chunk, seed);
        ASSERT_EQ(streamed.status(), whole.status()) << "seed " << seed;
        if (!whole.ok()) continue;
        EXPECT_TRUE(streamed->settled == whole->best.states) << "seed " << seed;
        EXPECT_TRUE(streamed->filtered == whole->filtered) << "seed " << seed;
        EXPECT_EQ(streamed->log_probability, whole->best.log_probability) << "seed " << seed;
      }
    }
  }
}

// Returns how many steps were forced.
size_t ExpectPlainForcing(const Problem& problem, int lag) {
  const PlainViterbi plain(problem);
  std::vector<StateId> path = plain.dead_step() ? std::vector<StateId>() : plain.Best().states;
  std::vector<int64_t> forced;
  for (int step = 0; step + lag < std::ssize(path); ++step) {
    if (plain.AgreedSteps(step + lag + 1) > step) continue;
    path[step] = plain.BestPrefix(step + lag + 1)[step];
    forced.push_back(step);
  }
  for (const auto& [max_chunk, bytes] : {std::pair{1, 2000}, {40, 2000}, {900, 1 << 20}}) {
    const auto streamed = DecodeInChunks(
        problem,
        {.max_lag_steps = lag, .resumable = true, .trellis_bytes = static_cast<size_t>(bytes)},
        max_chunk, lag);
    EXPECT_EQ(StepOf(streamed.status()), plain.dead_step());
    EXPECT_EQ(streamed.ok(), !path.empty());
    if (!streamed.ok()) continue;
    EXPECT_EQ(streamed->forced, forced);
    EXPECT_EQ(streamed->settled, path);
    EXPECT_EQ(streamed->log_probability, plain.Best().log_probability);
  }
  return forced.size();
}

TEST_P(EverySimdTarget, MaxLagSendsTheLeadersStateAndConstrainsNothing) {
  size_t forced = 0;
  for (int seed = 0; seed < 90; ++seed) {
    SCOPED_TRACE(seed);
    const Problem problem = MakeProblem({.states = std::array{2, 3, 9, 34, 70}[seed % 5],
                                         .steps = seed % 2 ? 40 : 300,
                                         .shape = seed % 4 ? kShapes[seed % 9] : Shape::kChain,
                                         .seed = seed,
                                         .levels = 8,
                                         .zero_scores = seed % 3 == 0 ? 0.02 : 0,
                                         .with_final = seed % 7 == 0,
                                         .constraints = seed % 8 == 0,
                                         .given = seed % 11 == 0});
    forced += ExpectPlainForcing(problem, std::array{0, 1, 2, 5, 9, 20, 100}[seed % 7]);
  }
  EXPECT_GT(forced, 3000);
}

TEST(Stream, ForcingEveryStepOfALongChainTakesNoSecondPass) {
  constexpr int kStates = 1000;
  Problem problem = MakeProblem({.states = kStates, .steps = 1500, .shape = Shape::kChain});
  std::fill(problem.initial.begin() + 1, problem.initial.end(), kImpossible);
  for (int step = 0; step < problem.steps(); ++step) problem.scores[step * kStates + step / 5] = 50;
  const auto slices = [&](int64_t lag) {
    StreamDecoder decoder(problem.Compile(), {.max_lag_steps = lag});
    decoder.Push(problem.view());
    const int count = CountSlices(decoder);
    EXPECT_EQ(decoder.TakeUpdate().forced.size(), problem.steps() - lag - 1);
    return count;
  };
  EXPECT_LT(slices(300), 2 * slices(10));
}

Problem TwoStatesThatNeverMeet(int steps) {
  Problem problem = MakeProblem({.states = 2, .steps = steps});
  problem.transitions = {0, kImpossible, kImpossible, 0};
  return problem;
}

TEST(Stream, APathThatMaxLagPassedOverCanStillWin) {
  Problem problem = TwoStatesThatNeverMeet(20);
  problem.scores[0] = 100;
  problem.scores[2 * 15] = kImpossible;
  const auto streamed = DecodeInChunks(problem, {.max_lag_steps = 8}, 4);
  std::vector<StateId> expected(20, 1);
  std::fill_n(expected.begin(), 7, 0);
  EXPECT_EQ(streamed.value().settled, expected);
  EXPECT_EQ(streamed->forced.size(), 7);
  EXPECT_EQ(streamed->log_probability, PlainViterbi(problem).Best().log_probability);
}

TEST(Stream, MemoryFollowsTheUnsettledWindow) {
  for (const bool merges : {true, false}) {
    const Problem problem =
        merges ? MakeProblem({.states = 2, .steps = 1000}) : TwoStatesThatNeverMeet(1000);
    CountingMeter meter(1 << 20);
    StreamDecoder decoder(problem.Compile(), {}, &meter);
    StreamUpdate joined;
    absl::Status status;
    for (int chunk = 0; chunk < 1100 && status.ok(); ++chunk) {
      decoder.Push(problem.view());
      status = Drain(decoder, joined);
    }
    EXPECT_EQ(status.code(), merges ? absl::StatusCode::kOk : absl::StatusCode::kResourceExhausted);
  }
}

TEST(Stream, ConstraintsOnSettledStepsAreFreed) {
  const Problem problem = MakeProblem({.states = 2, .steps = 10});
  CountingMeter meter;
  StreamDecoder decoder(problem.Compile(), {}, &meter);
  StreamUpdate joined;
  for (int64_t step = 0; step < 10'000; step += 10) {
    ASSERT_TRUE(decoder.Constrain({{{step, step + 2}, {0}}, {{step + 1, step + 4}, {0, 1}}}).ok());
    decoder.Push(problem.view());
    ASSERT_TRUE(Drain(decoder, joined).ok());
  }
  EXPECT_LT(meter.peak(), 16 << 10);
}

TEST(Stream, AResumedStreamEqualsAnUnbrokenOne) {
  for (int seed = 0; seed < 90; ++seed) {
    const Problem problem = MakeProblem({.states = std::array{2, 12, 34, 3}[seed % 4],
                                         .steps = 60,
                                         .shape = kShapes[seed % 9],
                                         .seed = seed,
                                         .levels = 8,
                                         .given = seed % 7 == 0});
    StreamOptions options{.filtered = true, .resumable = true};
    if (seed % 5 < 3) options.max_lag_steps = std::array{0, 2, 9}[seed % 5];
    const auto unbroken = DecodeInChunks(problem, options, 60);
    if (!unbroken.ok()) continue;

    // Each decoder takes two chunks more than the last, so some break while catching up.
    StreamUpdate joined;
    StreamCheckpoint checkpoint;
    for (int life = 0; !joined.log_probability; ++life) {
      StreamDecoder decoder(problem.Compile(), options);
      ASSERT_TRUE(decoder.Resume(checkpoint).ok());
      for (int chunk = 0; chunk < 1 + life / 2 && !joined.log_probability; ++chunk) {
        const int64_t step = decoder.next_step();
        step == 60 ? decoder.Close()
                   : decoder.Push(problem.view().Slice(step, std::min<int64_t>(4, 60 - step)));
        ASSERT_TRUE(Drain(decoder, joined).ok());
      }
      checkpoint = decoder.Checkpoint();
    }
    EXPECT_EQ(joined.settled, unbroken->settled) << "seed " << seed;
    EXPECT_EQ(joined.forced, unbroken->forced) << "seed " << seed;
    EXPECT_EQ(joined.filtered, unbroken->filtered) << "seed " << seed;
    EXPECT_EQ(joined.log_probability, unbroken->log_probability) << "seed " << seed;
  }
}

TEST(Stream, RefusesImpossibleCheckpointsAndLateConstraints) {
  const Problem problem = MakeProblem({.states = 2, .steps = 5});
  const auto resume = [&](int64_t settled, StateId state, int64_t received) {
    return StreamDecoder(problem.Compile(), {}).Resume({settled, state, received});
  };
  EXPECT_TRUE(resume(2, 1, 4).ok());
  EXPECT_EQ(ReasonOf(resume(2, 2, 4)), "BAD_CHECKPOINT");
  EXPECT_EQ(ReasonOf(resume(5, 1, 4)), "BAD_CHECKPOINT");
  EXPECT_EQ(ReasonOf(resume(-1, 1, 4)), "BAD_CHECKPOINT");

  const auto resume_forced = [&](const std::vector<double>& row) {
    return StreamDecoder(problem.Compile(), {.max_lag_steps = 2}).Resume({2, 1, 4, {}, row});
  };
  EXPECT_TRUE(resume_forced({-1e300, 0}).ok());
  for (const std::vector<double>& row : {std::vector{0.0}, {-1, -1}, {0, NAN}, {0, -0.1}, {0, 1}}) {
    EXPECT_EQ(ReasonOf(resume_forced(row)), "BAD_CHECKPOINT");
  }

  StreamDecoder decoder(problem.Compile(), {});
  StreamUpdate joined;
  decoder.Push(problem.view());
  ASSERT_TRUE(Drain(decoder, joined).ok());
  const Constraint consumed{{4, 6}, {0}}, coming{{5, 7}, {0}};
  EXPECT_EQ(StepOf(decoder.Constrain({consumed})), 4);
  EXPECT_TRUE(decoder.Constrain({coming}).ok());
  decoder.Close();
  EXPECT_EQ(StepOf(Drain(decoder, joined)), 6);
}

TEST(Stream, ConstraintsSentApartCombine) {
  const Problem problem = MakeProblem({.states = 9, .steps = 25, .seed = 3, .constraints = 14});
  StreamDecoder decoder(problem.Compile(), {});
  for (const Constraint& constraint : problem.constraints) {
    ASSERT_TRUE(decoder.Constrain({constraint}).ok());
  }
  StreamUpdate joined;
  decoder.Push(problem.view());
  ASSERT_TRUE(Drain(decoder, joined).ok());
  decoder.Close();
  ASSERT_TRUE(Drain(decoder, joined).ok());
  EXPECT_EQ(joined.settled, PlainViterbi(problem).Best().states);
}

}  // namespace
}  // namespace viterbi::engine
