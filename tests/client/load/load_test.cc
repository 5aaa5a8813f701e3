#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "client/cli/load/histogram.h"
#include "client/cli/load/sweep.h"

namespace viterbi::cli::load {
namespace {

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

}  // namespace
}  // namespace viterbi::cli::load
