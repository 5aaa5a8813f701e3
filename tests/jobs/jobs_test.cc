#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <random>
#include <vector>

#include "server/base/status.h"
#include "server/jobs/joined_job.h"
#include "server/jobs/memory_account.h"
#include "server/jobs/sequence_job.h"
#include "server/jobs/stream_job.h"
#include "tests/engine/families.h"
#include "tests/scheduler/await.h"

namespace viterbi::jobs {
namespace {

using scheduler::FutureOf;
using testing::HasSubstr;

constexpr size_t kMiB = size_t{1} << 20;
constexpr int kSymbols = 4;

// With `stuck`, no state can be left, so paths never merge.
std::shared_ptr<const engine::Model> RandomModel(int states, bool stuck = false) {
  std::mt19937 random(states);
  const auto weights = [&](int count) {
    std::vector<double> values(count);
    for (double& value : values) value = std::uniform_real_distribution(-5.0, 0.0)(random);
    return values;
  };
  std::vector<double> moves = weights(states * states);
  for (int i = 0; stuck && i < states * states; ++i) {
    if (i % (states + 1) != 0) moves[i] = engine::kImpossible;
  }
  auto emitter = engine::MakeCategorical(states, kSymbols, weights(states * kSymbols));
  return std::make_shared<engine::Model>(weights(states), std::span<const double>(),
                                         engine::MakeTransitions(states, moves),
                                         std::move(emitter));
}

std::vector<double> RandomSymbols(size_t steps) {
  std::mt19937 random(steps);
  std::vector<double> symbols(steps);
  for (double& symbol : symbols) symbol = static_cast<double>(random() % kSymbols);
  return symbols;
}

engine::ObservationView ViewOf(const std::vector<double>& symbols) {
  return {.data = symbols.data(), .steps = static_cast<int64_t>(symbols.size())};
}

// The engine alone, on this thread.
absl::StatusOr<engine::SequenceResult> DecodeAlone(std::shared_ptr<const engine::Model> model,
                                                   engine::ObservationView view) {
  engine::SequenceDecoder decoder(std::move(model), {});
  VITERBI_RETURN_IF_ERROR(decoder.Start(view));
  while (true) {
    const absl::StatusOr<bool> done = decoder.Advance();
    if (!done.ok()) return done.status();
    if (*done) return decoder.result();
  }
}

class Jobs : public testing::Test {
 protected:
  ~Jobs() override { EXPECT_EQ(budget_.used(), 0); }

  scheduler::MemoryBudget budget_{256 * kMiB};
  MemoryAccount memory_{budget_};
  scheduler::WorkerPool pool_{3, 1};
  scheduler::Work work_{pool_};
};

TEST_F(Jobs, ALongSequenceOnSeveralWorkersGivesThePathOfOne) {
  const auto model = RandomModel(64);
  const std::vector<double> symbols = RandomSymbols(50'000);
  engine::SequenceDecoder decoder(model, {}, &memory_);
  ASSERT_EQ(FutureOf(DecodeSequence(decoder, ViewOf(symbols), {}, work_)).get(), absl::OkStatus());
  const auto expected = DecodeAlone(model, ViewOf(symbols));
  EXPECT_EQ(decoder.result().best.states, expected->best.states);
  EXPECT_NEAR(decoder.result().best.log_probability, expected->best.log_probability, 1e-6);
}

TEST_F(Jobs, AStoppedSequenceGivesTheReason) {
  const std::vector<double> symbols = RandomSymbols(50'000);
  engine::SequenceDecoder decoder(RandomModel(64), {}, &memory_);
  work_.Stop(absl::DeadlineExceededError("late"));
  EXPECT_EQ(FutureOf(DecodeSequence(decoder, ViewOf(symbols), {}, work_)).get(),
            absl::DeadlineExceededError("late"));
}

TEST_F(Jobs, JoinedSequencesGiveWhatEachGivesAlone) {
  const auto model = RandomModel(5);
  std::vector<int64_t> lengths(3000);
  for (size_t i = 0; i < lengths.size(); ++i) lengths[i] = i % 500 == 7 ? 300 : i % 13;
  std::vector<double> symbols = RandomSymbols(std::reduce(lengths.begin(), lengths.end()));
  for (size_t step = 0; step < symbols.size(); step += 97) symbols[step] = NAN;
  for (size_t step = 50; step < symbols.size(); step += 1999) symbols[step] = kSymbols;
  const JoinedJob::Failures failed = {{3, absl::InvalidArgumentError("an unknown token")}};

  JoinedJob job(model, ViewOf(symbols), lengths, failed, memory_);
  ASSERT_EQ(FutureOf(job.Run(work_)).get(), absl::OkStatus());

  JoinedJob::Result expected;
  for (int64_t i = 0, first = 0; i < std::ssize(lengths); first += lengths[i++]) {
    const auto alone = failed.contains(i)
                           ? failed.at(i)
                           : DecodeAlone(model, ViewOf(symbols).Slice(first, lengths[i]));
    engine::SequenceResult result = alone.value_or(engine::SequenceResult());
    if (!alone.ok()) {
      expected.failures[i] = alone.status();
      result.best = {std::vector<engine::StateId>(lengths[i]), NAN};
    }
    expected.states.insert(expected.states.end(), result.best.states.begin(),
                           result.best.states.end());
    expected.log_probabilities.push_back(result.best.log_probability);
    for (const auto& gap : result.missing) {
      expected.missing.push_back({first + gap.first, first + gap.end});
    }
  }
  EXPECT_GT(expected.failures.size(), 5);
  EXPECT_EQ(job.result().failures, expected.failures);
  EXPECT_EQ(job.result().states, expected.states);
  EXPECT_EQ(job.result().missing, expected.missing);
  EXPECT_THAT(job.result().log_probabilities,
              testing::Pointwise(testing::NanSensitiveDoubleEq(), expected.log_probabilities));
}

TEST_F(Jobs, ADealerGivesOutEachSequenceOnceAndHiresOnlyWhatPays) {
  EXPECT_EQ(BatchCursor(1000, 1, pool_).hands(), 1);
  EXPECT_EQ(BatchCursor(0, 1e12, pool_).hands(), 1);
  EXPECT_EQ(BatchCursor(2, 1e12, pool_).hands(), 2);
  BatchCursor cursor(5001, 1e12, pool_);
  ASSERT_EQ(cursor.hands(), 3);
  std::vector<BatchCursor::Hand> hands(3);
  std::vector<int> times_dealt(5001);
  for (size_t turn = 0; turn < 3 * times_dealt.size(); ++turn) {
    if (const int64_t index = cursor.Next(hands[turn % 3]); index >= 0) ++times_dealt.at(index);
  }
  EXPECT_THAT(times_dealt, testing::Each(1));
}

TEST_F(Jobs, ALongChunkPausesForItsOutputAndSoFitsASmallLimit) {
  const auto model = RandomModel(3);
  const std::vector<double> symbols = RandomSymbols(500'000);
  StreamJob job(model, {.provisional = true, .filtered = true}, memory_, kMiB / 4);
  std::vector<engine::StateId> path;
  const auto finish = [&] {
    for (bool done = false; !done;) {
      const absl::StatusOr<bool> ran = FutureOf(job.Run(work_)).get();
      ASSERT_EQ(ran.status(), absl::OkStatus());
      done = *ran;
      const engine::StreamUpdate update = job.decoder().TakeUpdate();
      EXPECT_TRUE(done || update.provisional.empty());
      path.insert(path.end(), update.settled.begin(), update.settled.end());
    }
  };
  job.decoder().Push(ViewOf(symbols));
  ASSERT_NO_FATAL_FAILURE(finish());
  job.decoder().Close();
  finish();
  EXPECT_TRUE(path == DecodeAlone(model, ViewOf(symbols))->best.states);
}

TEST_F(Jobs, AStreamThatNeverSettlesMeetsItsLimit) {
  const std::vector<double> symbols = RandomSymbols(10'000);
  StreamJob job(RandomModel(2, /*stuck=*/true), {}, memory_, kMiB);
  absl::Status status;
  for (int chunk = 0; chunk < 10'000 && status.ok(); ++chunk) {
    job.decoder().Push(ViewOf(symbols));
    status = FutureOf(job.Run(work_)).get().status();
    ASSERT_LE(memory_.bytes(), kMiB);
  }
  EXPECT_EQ(ReasonOf(status), "STREAM_MEMORY_LIMIT");
  EXPECT_THAT(std::string(status.message()), HasSubstr("1 MiB (--max-stream-memory)"));
  EXPECT_THAT(std::string(status.message()), HasSubstr("max_lag"));
}

TEST_F(Jobs, ModelsThatFillTheBudgetMakeRoomForAnother) {
  MemoryAccount models(budget_, MemoryAccount::Holder::kModels);
  ASSERT_EQ(models.Take(200 * kMiB), absl::OkStatus());
  EXPECT_EQ(ReasonOf(models.Take(100 * kMiB)), "TOO_LARGE_FOR_MEMORY");
  budget_.set_reclaim([&](size_t bytes) {
    models.GiveBack(bytes);
    return true;
  });
  EXPECT_EQ(models.Take(100 * kMiB), absl::OkStatus());
  models.GiveBack(models.bytes());
}

TEST_F(Jobs, ARefusalSaysWhetherWaitingCanHelp) {
  MemoryAccount other(budget_);
  ASSERT_EQ(other.Take(200 * kMiB), absl::OkStatus());
  EXPECT_EQ(ReasonOf(memory_.Take(100 * kMiB)), kMemoryFull);
  const absl::Status hopeless = memory_.Take(300 * kMiB);
  EXPECT_EQ(ReasonOf(hopeless), "TOO_LARGE_FOR_MEMORY");
  EXPECT_THAT(std::string(hopeless.message()), HasSubstr("256 MiB (--max-memory)"));
  other.GiveBack(200 * kMiB);
}

}  // namespace
}  // namespace viterbi::jobs
