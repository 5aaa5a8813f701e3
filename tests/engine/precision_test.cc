// Outliers of any size, against an oracle whose sums are exact.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <random>

#include "server/base/status.h"
#include "tests/engine/every_target.h"
#include "tests/engine/problem.h"

namespace viterbi::engine {
namespace {

// A log probability in units of 2^-48, which holds every sum below 2^75 exactly.
using Fixed = __int128;
using Row = std::vector<Fixed>;
constexpr Fixed kNever = -(Fixed{1} << 124);

Fixed ToFixed(double x) { return x == kImpossible ? kNever : static_cast<Fixed>(x * 0x1p48); }
double ToDouble(Fixed x) { return static_cast<double>(x) / 0x1p48; }
Fixed Plus(Fixed a, Fixed b) { return a == kNever || b == kNever ? kNever : a + b; }
Fixed Max(const Row& row) { return std::ranges::max(row); }

Fixed LogSum(const Row& row) {
  const Fixed largest = Max(row);
  double sum = 0;
  for (const Fixed term : row) sum += term == kNever ? 0 : std::exp(ToDouble(term - largest));
  return Plus(largest, ToFixed(std::log(sum)));
}

class ExactOracle {
 public:
  explicit ExactOracle(const Problem& problem)
      : problem_(problem), best_(Forward(Max)), sums_(Forward(LogSum)) {}

  Fixed best_score() const { return Max(WithFinal(best_.back())); }
  Fixed log_likelihood() const { return LogSum(WithFinal(sums_.back())); }

  Fixed ScoreOf(const std::vector<StateId>& path) const {
    Fixed score = Plus(ToFixed(problem_.initial[path[0]]), ToFixed(problem_.final[path.back()]));
    for (int step = 0; step < problem_.steps(); ++step) {
      if (step > 0) score = Plus(score, Move(step, path[step - 1], path[step]));
      score = Plus(score, Score(step, path[step]));
    }
    return score;
  }

  // How far the best path trails each step's leader.
  std::vector<double> Gaps() const {
    std::vector<double> gaps(problem_.steps());
    Row row = WithFinal(best_.back());
    for (int step = problem_.steps() - 1; step >= 0; --step) {
      const int state = std::ranges::max_element(row) - row.begin();
      gaps[step] = ToDouble(Max(best_[step]) - best_[step][state]);
      for (int i = 0; step > 0 && i < problem_.states; ++i) {
        row[i] = Plus(best_[step - 1][i], Move(step, i, state));
      }
    }
    return gaps;
  }

  // The scores of the best paths, by a list of `count` for each state.
  Row BestScores(size_t count) const {
    std::vector<Row> lists;
    const auto merge = [&](const auto& weight_from) {
      Row merged;
      for (int i = 0; i < problem_.states; ++i) {
        for (const Fixed score : lists[i]) merged.push_back(Plus(score, weight_from(i)));
      }
      std::erase(merged, kNever);
      std::ranges::sort(merged, std::greater<>());
      merged.resize(std::min(count, merged.size()));
      return merged;
    };
    for (const Fixed first : best_[0]) lists.push_back({first});
    for (int step = 1; step < problem_.steps(); ++step) {
      std::vector<Row> next(problem_.states);
      for (int j = 0; j < problem_.states; ++j) {
        next[j] = merge([&](int i) { return Plus(Move(step, i, j), Score(step, j)); });
      }
      lists = next;
    }
    return merge([&](int i) { return ToFixed(problem_.final[i]); });
  }

  // Steps × states.
  std::vector<double> Probabilities(bool looks_ahead) const {
    const int states = problem_.states;
    std::vector<double> shares(problem_.scores.size());
    Row after = WithFinal(Row(states)), terms(states);
    for (int step = problem_.steps() - 1; step >= 0; --step) {
      for (int j = 0; j < states; ++j) terms[j] = Plus(sums_[step][j], looks_ahead ? after[j] : 0);
      const Fixed total = LogSum(terms);
      for (int j = 0; j < states; ++j) {
        shares[step * states + j] = std::exp(ToDouble(terms[j] - total));
      }
      const Row later = after;
      for (int i = 0; i < states; ++i) {
        for (int j = 0; j < states; ++j)
          terms[j] = Plus(Plus(Move(step, i, j), Score(step, j)), later[j]);
        after[i] = LogSum(terms);
      }
    }
    return shares;
  }

 private:
  Fixed Move(int step, int from, int to) const { return ToFixed(problem_.move(step, from, to)); }

  Fixed Score(int step, int state) const {
    for (const Constraint& constraint : problem_.constraints) {
      const bool applies = step >= constraint.steps.first && step < constraint.steps.end;
      if (applies && std::ranges::count(constraint.states, state) == 0) return kNever;
    }
    return ToFixed(problem_.scores[step * problem_.states + state]);
  }

  Row WithFinal(Row row) const {
    for (int j = 0; j < problem_.states; ++j) row[j] = Plus(row[j], ToFixed(problem_.final[j]));
    return row;
  }

  std::vector<Row> Forward(Fixed (*combine)(const Row&)) const {
    std::vector<Row> rows(problem_.steps(), Row(problem_.states));
    Row terms(problem_.states);
    for (int step = 0; step < problem_.steps(); ++step) {
      for (int j = 0; j < problem_.states; ++j) {
        for (int i = 0; step > 0 && i < problem_.states; ++i) {
          terms[i] = Plus(rows[step - 1][i], Move(step, i, j));
        }
        rows[step][j] =
            Plus(step > 0 ? combine(terms) : ToFixed(problem_.initial[j]), Score(step, j));
      }
    }
    return rows;
  }

  const Problem& problem_;
  std::vector<Row> best_, sums_;
};

// Passes scores of any size on, as a Gaussian gives them for an outlier.
class RawScores : public Emitter {
 public:
  explicit RawScores(int states) : Emitter(states, states, {kImpossible, 1e9, false, "a score"}) {}

  size_t bytes() const override { return 0; }
  double step_nanos() const override { return states(); }
  void ScoreRows(const EmissionBlock& block) const override {
    std::fill_n(block.scores, block.count * Padded(states()), kImpossible);
    for (int step = 0; step < block.count; ++step) {
      std::copy_n(block.values + step * states(), states(), block.scores + step * Padded(states()));
    }
  }
  void ScoreGroups(const EmissionBlock& block) const override {
    std::copy_n(block.values, block.count * states() * kGroup, block.scores);
  }
  Drawer DrawerOf(int /*state*/) const override { return nullptr; }
};

std::shared_ptr<const Model> Compile(const Problem& problem) {
  return std::make_shared<Model>(problem.initial, problem.final, problem.CompileMoves(),
                                 std::make_unique<RawScores>(problem.states));
}

// Goes on from its own checkpoint after every chunk.
absl::StatusOr<StreamUpdate> DecodeResuming(const Problem& problem, int chunk_steps,
                                            std::optional<int64_t> lag = std::nullopt) {
  const auto model = Compile(problem);
  StreamUpdate joined;
  StreamCheckpoint checkpoint;
  for (int end = 0; !joined.log_probability;) {
    StreamDecoder decoder(model, {.filtered = true, .max_lag_steps = lag, .resumable = true});
    VITERBI_RETURN_IF_ERROR(decoder.Resume(checkpoint));
    std::vector<Constraint> constraints = problem.constraints;
    std::erase_if(constraints, [&](auto& c) { return c.steps.first < decoder.next_step(); });
    VITERBI_RETURN_IF_ERROR(decoder.Constrain(constraints));
    end = std::min(end + chunk_steps, problem.steps());
    decoder.Push(problem.view().Slice(decoder.next_step(), end - decoder.next_step()));
    VITERBI_RETURN_IF_ERROR(Drain(decoder, joined));
    checkpoint = decoder.Checkpoint();
    if (end < problem.steps()) continue;
    decoder.Close();
    VITERBI_RETURN_IF_ERROR(Drain(decoder, joined));
  }
  return joined;
}

// Each state loses 0 to 3 times `size` at `step`, so that several share the lead and the gaps.
void AddOutlier(Problem& problem, int step, double size, std::mt19937& random) {
  for (int state = 0; state < problem.states; ++state) {
    problem.scores[step * problem.states + state] -= size * static_cast<double>(1 + random() % 4);
  }
}

Problem ProblemWithOutliers(int seed) {
  std::mt19937 random(seed);
  const int states = std::array{2, 3, 4, 7, 12, 34, 40}[seed % 7];
  const int steps = seed % 13 == 0 && states < 10 ? 700 : 24;
  Problem problem = MakeProblem({.states = states,
                                 .steps = steps,
                                 .shape = std::array{Shape::kChain, Shape::kChain, Shape::kCycle,
                                                     Shape::kBand, Shape::kHoles}[seed % 5],
                                 .seed = seed,
                                 .with_final = seed % 3 == 0,
                                 .given = seed % 11 == 0});
  if (seed % 2) std::fill(problem.initial.begin() + 2, problem.initial.end(), kImpossible);
  const int first = random() % steps;
  const double size = std::ldexp(1, 22 + random() % 48);
  for (int more = random() % 3; more >= 0; --more) {
    const int step = std::min<int>(first + more * (1 + random() % 3), steps - 1);
    AddOutlier(problem, step, random() % 2 ? size : std::ldexp(1, 22 + random() % 48), random);
  }
  // A constraint or a hard zero may then end the leader.
  const int step = first + random() % (steps - first);
  const auto state = static_cast<StateId>(random() % std::min(states, 5));
  if (seed % 4 == 1) problem.constraints.push_back({{step, step + 1}, {state}});
  if (seed % 4 == 2) {
    std::fill_n(problem.scores.data() + step * states + state + 1, states - state - 1, kImpossible);
  }
  return problem;
}

void ExpectNear(const std::vector<double>& got, const std::vector<double>& expected, double error) {
  ASSERT_EQ(got.size(), expected.size());
  for (size_t i = 0; i < got.size(); ++i) ASSERT_NEAR(got[i], expected[i], error) << "entry " << i;
}

// What the promise allows for one problem.
struct Promise {
  explicit Promise(const Problem& problem) : oracle(problem), gaps(oracle.Gaps()) {
    tolerance = problem.steps() * std::max(1e-9, 1e-15 * std::min(std::ranges::max(gaps), 0x1p40));
  }

  // False if the call was rightly refused.
  bool ExpectAnswered(const absl::Status& status) const {
    if (status.ok()) return true;
    EXPECT_EQ(ReasonOf(status), "PRECISION_LOST") << status;
    EXPECT_GT(std::ranges::max(gaps), 0x1p40) << status;
    return false;
  }

  void ExpectScore(double got, Fixed expected) const {
    EXPECT_NEAR(got, ToDouble(expected), tolerance + 1e-14 * std::abs(ToDouble(expected)));
  }

  void ExpectBest(const std::vector<StateId>& path, double score) const {
    EXPECT_LE(ToDouble(oracle.best_score() - oracle.ScoreOf(path)), tolerance);
    ExpectScore(score, oracle.ScoreOf(path));
  }

  ExactOracle oracle;
  std::vector<double> gaps;
  double tolerance;
};

TEST_P(EverySimdTarget, OptimalOrRefusedWhateverTheOutliers) {
  int answered = 0, answered_with_lag = 0, behind = 0, refused = 0, contested = 0;
  for (int seed = 0; seed < 400; ++seed) {
    SCOPED_TRACE(seed);
    const Problem problem = ProblemWithOutliers(seed);
    if (ExactOracle(problem).best_score() == kNever) continue;
    const Promise promise(problem);
    const auto decode = [&](const SequenceOptions& options) {
      return DecodeWhole(Compile(problem), problem.view(), options, problem.constraints);
    };
    const auto plain = decode({});
    const auto sums = decode({.posteriors = true, .filtered = true});
    const auto streamed = DecodeResuming(problem, problem.steps() / 5);
    EXPECT_EQ(sums.status(), plain.status());
    if (streamed.ok()) promise.ExpectBest(streamed->settled, *streamed->log_probability);
    if (const auto lagged = DecodeResuming(problem, problem.steps() / 3, seed % 4); lagged.ok()) {
      promise.ExpectScore(*lagged->log_probability, promise.oracle.best_score());
      ++answered_with_lag;
    }
    if (!plain.ok() && std::ranges::max(promise.gaps) < 0x1p40) {
      // Two outliers can cancel, and leave a far path too close to the best one to call.
      EXPECT_EQ(ReasonOf(plain.status()), "PRECISION_LOST");
      EXPECT_GT(std::ranges::count_if(problem.scores,
                                      [](double x) { return x < -0x1p40 && x != kImpossible; }),
                problem.states);
      ++contested;
      continue;
    }
    if (!promise.ExpectAnswered(plain.status())) {
      ++refused;
      continue;
    }
    ++answered;
    behind += std::ranges::max(promise.gaps) > 0x1p20;
    EXPECT_TRUE(streamed.ok()) << streamed.status();
    promise.ExpectBest(plain->best.states, plain->best.log_probability);
    promise.ExpectScore(*sums->log_likelihood, promise.oracle.log_likelihood());
    ExpectNear(sums->posteriors, promise.oracle.Probabilities(true), promise.tolerance);
    // The row of a step is as good as the path of that step's leader, which may have trailed more.
    ExpectNear(sums->filtered, promise.oracle.Probabilities(false),
               1e-15 * 0x1p40 * problem.steps());

    const auto several = decode({.n_best = 4});
    if (!several.ok()) {
      EXPECT_EQ(ReasonOf(several.status()), "PRECISION_LOST");
      continue;
    }
    const Row scores = promise.oracle.BestScores(4);
    ASSERT_EQ(several->n_best.size(), scores.size());
    for (size_t rank = 0; rank < scores.size(); ++rank) {
      const double error =
          promise.tolerance + 1e-15 * problem.steps() * ToDouble(scores[0] - scores[rank]);
      EXPECT_LE(
          std::abs(ToDouble(promise.oracle.ScoreOf(several->n_best[rank].states) - scores[rank])),
          std::min(error, 0.1));
    }
  }
  EXPECT_LE(contested, 2);
  EXPECT_GT(answered, 150);
  EXPECT_GE(answered_with_lag, answered - 5);
  EXPECT_GT(behind, 20);
  EXPECT_GT(refused, 20);
}

// A left-to-right model, in which the outlier at `step` suits the last state alone.
Problem ChainWithOutlier(int states, int steps, int step, double size) {
  Problem problem = MakeProblem({.states = states, .steps = steps, .shape = Shape::kChain});
  for (int state = 0; state < states - 1; ++state) problem.scores[step * states + state] -= size;
  return problem;
}

TEST(Precision, EveryWayOfDecodingNamesTheStepThatOpenedTheGap) {
  enum Killer { kConstraint, kFinal, kZero, kManySteps };
  for (const auto& size : {std::pair{4, 30}, {4, 300'000}, {12, 400}, {40, 30'000}}) {
    const int states = size.first, steps = size.second;
    for (const Killer killer : {kConstraint, kFinal, kZero, kManySteps}) {
      SCOPED_TRACE(testing::Message() << states << " states, " << steps << " steps, " << killer);
      // Just before the place at which two workers meet.
      const int step = steps / 2 - 5;
      Problem problem = ChainWithOutlier(states, steps, step, 0x1p42);
      const auto last_score = [&](int at) -> double& {
        return problem.scores[(at + 1) * states - 1];
      };
      // An outlier that every state feels alike is not the one.
      std::fill_n(&problem.scores[3 * states], states, -0x1p60);
      ASSERT_TRUE(DecodeWhole(Compile(problem), problem.view(), {.n_best = 2}).ok());
      if (killer == kConstraint) problem.constraints = {{{steps - 2, steps - 1}, {2}}};
      if (killer == kFinal) problem.final.back() = kImpossible;
      if (killer == kZero) last_score(steps - 2) = kImpossible;
      for (int i = 1; killer == kManySteps && i <= 10; ++i) last_score(steps - i) = -0x1p39;

      const auto whole = [&](const SequenceOptions& options, int workers) {
        return DecodeWhole(Compile(problem), problem.view(), options, problem.constraints, workers)
            .status();
      };
      for (const absl::Status& status :
           {whole({}, 1), whole({}, 2), whole({.n_best = 2}, 1), whole({.confidence = true}, 1),
            DecodeResuming(problem, steps / 3).status(),
            DecodeResuming(problem, steps / 10, 8).status()}) {
        EXPECT_EQ(ReasonOf(status), "PRECISION_LOST") << status;
        EXPECT_EQ(StepOf(status), step);
      }
    }
  }
}

TEST(Precision, MaxLagDoesNotForgetThatAPathWasFar) {
  for (const int states : {2, 12, 40}) {
    Problem problem = ChainWithOutlier(states, 200, 20, 0x1p43);
    // The gap closes to 2^39, and long after that the leader dies.
    problem.scores[60 * states + states - 1] -= 0x1p43 - 0x1p39;
    problem.final.back() = kImpossible;
    for (const int lag : {0, 5, 50}) {
      for (const int chunk_steps : {1, 30, 200}) {
        const absl::Status status = DecodeResuming(problem, chunk_steps, lag).status();
        EXPECT_EQ(ReasonOf(status), "PRECISION_LOST") << states << " states, lag " << lag;
        EXPECT_EQ(StepOf(status), 20) << states << " states, lag " << lag;
      }
    }
  }
}

TEST(Precision, AFarPathThatWouldWinByLessThanItsRoundingIsNotOverlooked) {
  Problem problem = MakeProblem({.states = 2, .steps = 4});
  problem.initial = {0, 0};
  problem.transitions = {0, kImpossible, kImpossible, 0};
  // State 1 wins by 1, which float64 cannot add to 2^60.
  problem.scores = {0, -0x1p60, -3, 0, -0x1p60, 0, 0, -2};
  EXPECT_EQ(StepOf(DecodeWhole(Compile(problem), problem.view()).status()), 0);
}

TEST_P(EverySimdTarget, AnOutlierThatCostsNothingLeavesTheOtherStepsExact) {
  Problem problem = MakeProblem({.states = 4, .steps = 6});
  std::fill(problem.initial.begin(), problem.initial.end(), 0);
  // Only state 0 leads into state 0, and the other three mix.
  for (int state = 1; state < 4; ++state) problem.transitions[state * 4] = kImpossible;
  for (int state = 1; state < 4; ++state) problem.transitions[state] = kImpossible;
  problem.scores[4 * 1] = kImpossible;
  for (int state = 1; state < 4; ++state) problem.scores[4 * 3 + state] = 0;
  const auto usual = DecodeWhole(Compile(problem), problem.view(), {.posteriors = true});
  // State 0 now lives on, far behind, and the later outlier suits it, but not enough.
  problem.scores[4 * 1] = -0x1p100;
  for (int state = 1; state < 4; ++state) problem.scores[4 * 3 + state] = -0x1p90;
  const auto result = DecodeWhole(Compile(problem), problem.view(), {.posteriors = true});
  ASSERT_TRUE(result.ok()) << result.status();
  EXPECT_EQ(result->best.states, usual->best.states);
  ExpectNear(result->posteriors, usual->posteriors, 1e-12);

  // An outlier so large that adding it hides a gap of 2^70.
  problem.scores[4 * 1] = -0x1p70;
  std::fill_n(&problem.scores[4 * 3], 4, -0x1p200);
  EXPECT_EQ(DecodeWhole(Compile(problem), problem.view()).value().best.states, usual->best.states);
}

}  // namespace
}  // namespace viterbi::engine
