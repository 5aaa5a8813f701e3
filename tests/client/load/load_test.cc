#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "client/cli/load/histogram.h"
#include "client/cli/load/sampler.h"
#include "client/cli/load/sweep.h"
#include "viterbi/client/arrays.h"

namespace viterbi::cli::load {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;

TEST(Histogram, QuantilesAreThoseOfTheSortedLatencies) {
  std::mt19937 random(1);
  std::lognormal_distribution<double> draw(13, 3);
  std::vector<int64_t> latencies(10'000);
  Histogram halves[2];
  for (size_t i = 0; i < latencies.size(); ++i) {
    latencies[i] = draw(random);
    halves[i % 2].Add(std::chrono::nanoseconds(latencies[i]));
  }
  halves[0].Merge(halves[1]);
  std::ranges::sort(latencies);
  for (const int per_mille : {10, 500, 990, 999}) {
    const double exact = latencies[per_mille * 10 - 1] / 1e6;
    EXPECT_NEAR(halves[0].QuantileMs(per_mille / 1000.0), exact, 0.004 * exact);
  }
  EXPECT_EQ(halves[0].MaxMs(), latencies.back() / 1e6);
  int64_t binned = 0;
  for (const Histogram::Bin& bin : halves[0].Bins()) binned += bin.count;
  EXPECT_EQ(binned, 10'000);
}

// Sweeps a server that answers each caller 100 times a second, and 800 times a second at most.
std::vector<Measurement> Sweep(const Level& first, int max_concurrency) {
  std::vector<Measurement> runs;
  for (std::optional level = first; level; level = NextLevel(runs, max_concurrency)) {
    Measurement& run = runs.emplace_back();
    run.level = *level;
    run.seconds = 10;
    const double rate = std::min(level->rate.value_or(100 * level->concurrency), 800.0);
    for (int i = 0; i < rate * run.seconds; ++i) run.latency.Add({});
  }
  return runs;
}

TEST(Sweep, FindsTheLeastConcurrencyThatSaturates) {
  const std::vector<Measurement> runs = Sweep({1, std::nullopt}, 1024);
  EXPECT_TRUE(FindSaturation(runs).found);
  EXPECT_EQ(runs[FindSaturation(runs).run].level.concurrency, 8);
  EXPECT_EQ(runs.back().level.concurrency, 32);
}

TEST(Sweep, FindsTheLastRateThatIsKeptUp) {
  const std::vector<Measurement> runs = Sweep({1024, 320}, 1024);
  EXPECT_TRUE(FindSaturation(runs).found);
  EXPECT_EQ(runs[FindSaturation(runs).run].level.rate, 720);
}

TEST(Sweep, SaysWhenSaturationLiesOutsideIt) {
  EXPECT_FALSE(FindSaturation(Sweep({1, std::nullopt}, 6)).found);
  EXPECT_FALSE(FindSaturation(Sweep({1024, 5000}, 1024)).found);
}

std::vector<double> SampleOf(const std::string& model, int states, int columns, int64_t steps) {
  v1::GetModelResponse reply;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(model, reply.mutable_model()));
  reply.mutable_info()->set_state_count(states);
  reply.mutable_info()->set_column_count(columns);
  return *client::Numbers(Sample(reply, 1, steps, 1)->front().values());
}

// Of a two-column model that stays in its state 1: both means, and the mean of the product.
std::vector<double> Moments(const std::string& emission) {
  constexpr int kSteps = 20'000;
  const std::vector<double> x = SampleOf(
      "initial {values: [0, 1]} transitions {values: [1, 0, 0, 1]} " + emission, 2, 2, kSteps);
  std::vector<double> moments(3);
  for (size_t i = 0; i < x.size(); i += 2) {
    moments[0] += x[i] / kSteps;
    moments[1] += x[i + 1] / kSteps;
    moments[2] += x[i] * x[i + 1] / kSteps;
  }
  return moments;
}

auto Near(double a, double b, double product) {
  return ElementsAre(DoubleNear(a, 0.1), DoubleNear(b, 0.1), DoubleNear(product, 0.3));
}

TEST(Sampler, DrawsFromEachFamily) {
  EXPECT_THAT(Moments("gaussian {means {values: [9, 9, 1, 2]} variances {values: [1, 1, 1, 4]}}"),
              Near(1, 2, 2));
  EXPECT_THAT(Moments("gaussian {means {values: [9, 9, 1, 2]}"
                      " covariances {values: [1, 0, 0, 1, 4, 3, 3, 4]}}"),
              Near(1, 2, 5));
  EXPECT_THAT(Moments("gaussian_mixture {weights {values: [1, 0, 0.75, 0.25]}"
                      " means {values: [9, 9, 9, 9, 0, 0, 4, 8]}"
                      " variances {values: [1, 1, 1, 1, 1, 1, 1, 1]}}"),
              Near(1, 2, 8));
  EXPECT_THAT(Moments("poisson {rates {values: [9, 9, 0, 3]}}"), Near(0, 3, 0));
  EXPECT_THAT(Moments("exponential {rates {values: [9, 9, 2, 0.5]}}"), Near(0.5, 2, 1));
  EXPECT_THAT(Moments("gamma {shapes {values: [9, 9, 2, 6]} rates {values: [1, 1, 4, 2]}}"),
              Near(0.5, 3, 1.5));
  EXPECT_THAT(Moments("bernoulli {probabilities {values: [0, 0, 1, 0.3]}}"), Near(1, 0.3, 0.3));
  EXPECT_THAT(Moments("multinomial {probabilities {values: [1, 0, 0.2, 0.8]}}"), Near(2, 8, 14.4));
}

TEST(Sampler, FollowsEdgesOnToAFinalStateAndStopsAtADeadEnd) {
  const std::string chain =
      "log_initial {values: [-1e30, -1e30, 900]} categorical {probabilities"
      " {values: [1, 0, 0, 0, 1, 0, 0, 0, 1]}} edges {sources {values: [2, 0]}"
      " targets {values: [0, 1]} log_weights {values: [-2000, 5]}}";
  EXPECT_THAT(SampleOf(chain, 3, 1, 1), ElementsAre(2));
  EXPECT_THAT(SampleOf(chain + " final {values: [0, 1, 0]}", 3, 1, 1), ElementsAre(2, 0, 1));
  EXPECT_THAT(SampleOf(chain, 3, 1, 50), ElementsAre(2, 0, 1));
}

}  // namespace
}  // namespace viterbi::cli::load
