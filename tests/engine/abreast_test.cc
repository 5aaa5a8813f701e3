#include "server/engine/parallel/lane_batch.h"

#include <gmock/gmock.h>

#include <cmath>
#include <numeric>
#include <random>

#include "tests/engine/every_target.h"
#include "tests/engine/families.h"
#include "tests/engine/oracle.h"

namespace viterbi::engine {
namespace {

constexpr StateId kUnwritten = -1;

// `count` sequences of one length, decoded as one group.
struct Group {
  Group(const Model& model, const ObservationView& joined, int count)
      : steps(joined.steps / count), states(joined.steps, kUnwritten), scores(count) {
    const std::vector<int64_t> lengths(count, steps);
    std::vector<int64_t> first_steps(count);
    std::exclusive_scan(lengths.begin(), lengths.end(), first_steps.begin(), 0);
    std::vector<int32_t> indices(count);
    std::iota(indices.rbegin(), indices.rend(), 0);
    decoded =
        LaneBatch(model, {joined, lengths, first_steps, states, scores}, nullptr).Decode(indices);
  }

  std::vector<StateId> path(int index) const {
    return {states.begin() + index * steps, states.begin() + (index + 1) * steps};
  }

  int steps;
  std::vector<StateId> states;
  std::vector<double> scores;
  bool decoded;
};

TEST_P(EverySimdTarget, RepeatableWhenSequencesShareTheLanes) {
  int seed = 0, decoded = 0;
  for (const int states : {1, 2, 3, 4, 5, 8, 9, 13, 32}) {
    for (const int steps : {1, 2, 3, 4, 6, 8, 9, 10, 17, 33, 64, 65, 66, 130}) {
      SCOPED_TRACE(testing::Message() << states << " states, " << steps << " steps");
      const int count = LaneBatch::kLeastSequences + ++seed % 5;
      const Problem all = MakeProblem({.states = states,
                                       .steps = count * steps,
                                       .shape = kShapes[seed % 9],
                                       .seed = seed,
                                       .levels = seed % 2 ? 2 : 1 << 20,
                                       .zero_scores = seed % 7 == 0 ? 0.05 : 0,
                                       .with_final = seed % 3 == 0});
      const Group group(*all.Compile(), all.view(), count);
      bool all_have_paths = true;
      for (int index = 0; index < count; ++index) {
        Problem one = all;
        one.scores.assign(all.scores.begin() + index * steps * states,
                          all.scores.begin() + (index + 1) * steps * states);
        const PlainViterbi plain(one);
        const ScoredPath best = plain.dead_step() ? ScoredPath() : plain.Best();
        all_have_paths &= !best.states.empty();
        if (!group.decoded) continue;
        EXPECT_EQ(group.path(index), best.states);
        EXPECT_EQ(group.scores[index], best.log_probability);
      }
      EXPECT_EQ(group.decoded, all_have_paths);
      decoded += group.decoded;
    }
  }
  EXPECT_GT(decoded, 80);
}

TEST_P(EverySimdTarget, SequencesOfSymbolsShareTheLanesAtEveryLength) {
  constexpr int kStates = 4, kSymbols = 50;
  const Problem weights = MakeProblem({.states = kStates, .steps = kSymbols});
  const auto model = std::make_shared<Model>(weights.initial, weights.final,
                                             MakeTransitions(kStates, weights.transitions),
                                             MakeCategorical(kStates, kSymbols, weights.scores));
  std::mt19937 random(1);
  for (int steps = 1; steps <= LaneBatch::MaxSteps(*model); steps += 1 + steps / 20) {
    std::vector<uint8_t> symbols(kGroup * steps);
    for (uint8_t& symbol : symbols) symbol = random() % kSymbols;
    const ObservationView joined{symbols.data(), ElementType::kUint8, kGroup * steps};
    const Group group(*model, joined, kGroup);
    ASSERT_TRUE(group.decoded) << steps;
    for (int index = 0; index < kGroup; ++index) {
      const auto alone = DecodeWhole(model, joined.Slice(index * steps, steps));
      EXPECT_EQ(group.path(index), alone->best.states) << steps;
      EXPECT_EQ(group.scores[index], alone->best.log_probability) << steps;
    }
  }
}

TEST(LaneBatch, WritesNothingForAGroupWithABadValueOrAnOutlier) {
  for (const double value : {double{NAN}, 2e9, 1e8, -1e8}) {
    for (const int step : {0, 4, 5, 39}) {
      Problem problem = MakeProblem({.states = 3, .steps = kGroup * 5});
      std::fill_n(&problem.scores[step * 3], 3, value);
      const Group group(*problem.Compile(), problem.view(), kGroup);
      EXPECT_FALSE(group.decoded) << value << " at step " << step;
      EXPECT_THAT(group.states, testing::Each(kUnwritten));
    }
  }
}

TEST(LengthGroups, HoldEachSequenceOnceAndOnlyShortOnesOfOneLengthTogether) {
  constexpr int kMaxSteps = 20;
  std::mt19937 random(1);
  std::vector<int64_t> lengths(10'000);
  for (int64_t& length : lengths) length = random() % (kMaxSteps + 3);
  const LengthGroups groups(lengths, kMaxSteps);
  std::vector<int> times(lengths.size());
  for (int64_t i = 0; i < groups.size(); ++i) {
    const int64_t length = lengths[groups[i][0]];
    for (const int32_t index : groups[i]) {
      ++times[index];
      EXPECT_EQ(lengths[index], length);
    }
    if (groups[i].size() == 1) continue;
    EXPECT_TRUE(length >= 1 && length <= kMaxSteps) << length;
    EXPECT_TRUE(groups[i].size() >= LaneBatch::kLeastSequences && groups[i].size() <= kGroup);
  }
  EXPECT_THAT(times, testing::Each(1));
  EXPECT_LT(groups.size(), 2'700);
  EXPECT_EQ(LengthGroups(lengths, 0).size(), 10'000);
}

}  // namespace
}  // namespace viterbi::engine
