// What the forward and backward algorithms need of a model is built once, and charged to it.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>
#include <thread>

#include "server/engine/transitions/kernels.h"
#include "tests/engine/families.h"
#include "tests/engine/problem.h"

namespace viterbi::engine {
namespace {

constexpr std::array<uint8_t, 10> kSymbols = {0, 1, 1, 0, 1, 0, 0, 1, 1, 0};
constexpr ObservationView kView{kSymbols.data(), ElementType::kUint8, kSymbols.size()};

// `meter` pays for the sum steps alone.
std::shared_ptr<const Model> DenseModel(int states, MemoryMeter* meter) {
  const Problem problem = MakeProblem({.states = states, .steps = 2});
  Reservation unlimited;
  return std::make_shared<Model>(
      problem.initial, problem.final,
      MakeKernel(IncomingEdges(states, problem.transitions), unlimited, meter).value(),
      MakeCategorical(states, 2, problem.scores));
}

TEST(SharedSums, AFilteredStreamOfAThousandDenseStatesHoldsUnderAFifthOfAMebibyte) {
  const auto model = DenseModel(1000, nullptr);
  std::vector<uint8_t> symbols(200);
  std::ranges::generate(symbols, [random = std::mt19937()]() mutable { return random() % 2; });
  const ObservationView view{symbols.data(), ElementType::kUint8, std::ssize(symbols)};
  int checked = 0;
  for (const int chunk_steps : {1, 10, 100}) {
    CountingMeter meter;
    StreamDecoder decoder(model, {.filtered = true}, &meter);
    StreamUpdate joined;
    for (int step = 0; step < view.steps; step += chunk_steps) {
      decoder.Push(view.Slice(step, chunk_steps));
      ASSERT_TRUE(Drain(decoder, joined).ok());
      // Each unsettled step needs its row, with or without `filtered`.
      if (decoder.unsettled_steps() <= 12) {
        ++checked;
        ASSERT_LT(meter.held(), 0.2 * (1 << 20)) << "after step " << step;
      }
    }
    EXPECT_EQ(joined.filtered.size(), 200 * 1000);
  }
  EXPECT_GT(checked, 100);
}

TEST(SharedSums, ConfidenceAllocatesNothingTheSizeOfTheMatrixAfterTheFirstCall) {
  constexpr size_t kStates = 4000, kMatrixBytes = kStates * kStates * sizeof(double);
  CountingMeter of_model, of_calls;
  auto model = DenseModel(kStates, &of_model);
  const auto first = DecodeWhole(model, kView, {.confidence = true}, {}, 1, &of_calls);
  const size_t built = of_model.held(), peak = of_model.peak();
  EXPECT_NEAR(built, model->transitions().sum_bytes(), kMatrixBytes / 4.0);
  EXPECT_GT(built, kMatrixBytes);

  const auto second = DecodeWhole(model, kView, {.confidence = true}, {}, 1, &of_calls);
  EXPECT_EQ(second.value().confidence, first.value().confidence);
  EXPECT_EQ(of_model.peak(), peak);
  EXPECT_LT(of_calls.peak(), kMatrixBytes / 50);
  model.reset();
  EXPECT_EQ(of_model.held(), 0);
}

TEST(SharedSums, CallersFinishWhatOneAbandoned) {
  const auto expected = DecodeWhole(DenseModel(300, nullptr), kView, {.posteriors = true});
  const auto model = DenseModel(300, nullptr);
  {
    SequenceDecoder abandoned(model, {.posteriors = true});
    ASSERT_TRUE(abandoned.Start(kView).ok());
    while (model->transitions().sum_bytes() == 0) ASSERT_FALSE(abandoned.Advance().value());
  }
  std::array<std::jthread, 3> callers;
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      EXPECT_EQ(DecodeWhole(model, kView, {.posteriors = true}).value().posteriors,
                expected->posteriors);
    });
  }
}

TEST(SharedSums, ARefusalOfMemoryLeavesNothingBehindAndIsTriedAgain) {
  CountingMeter meter(4 << 20);
  const auto model = DenseModel(300, &meter);
  Reservation others(&meter);
  ASSERT_TRUE(others.Grow(3 << 20).ok());
  EXPECT_TRUE(absl::IsResourceExhausted(DecodeWhole(model, kView, {.filtered = true}).status()));
  EXPECT_EQ(meter.held(), others.bytes());
  others.ShrinkTo(0);
  EXPECT_TRUE(DecodeWhole(model, kView, {.filtered = true}).ok());
}

}  // namespace
}  // namespace viterbi::engine
