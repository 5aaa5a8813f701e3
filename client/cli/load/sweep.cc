#include "client/cli/load/sweep.h"

#include <algorithm>
#include <cmath>

namespace viterbi::cli::load {
namespace {

constexpr double kNearly = 0.95;
constexpr double kTolerableErrorRate = 0.01;
constexpr double kRateGrowth = 1.5;

bool KeptUp(const Measurement& run) {
  if (run.ErrorRate() > kTolerableErrorRate) return false;
  if (!run.level.rate) return true;
  // A short run may see too few arrivals by chance: allow three standard deviations.
  const double expected = *run.level.rate * run.seconds;
  return run.latency.count() >= kNearly * expected - 3 * std::sqrt(expected);
}

}  // namespace

std::optional<Level> NextLevel(std::span<const Measurement> runs, int max_concurrency) {
  if (!KeptUp(runs.back())) return std::nullopt;
  Level level = runs.back().level;
  if (level.rate) {
    *level.rate *= kRateGrowth;
    return level;
  }
  if (FindSaturation(runs).run + 2 < runs.size() || level.concurrency >= max_concurrency) {
    return std::nullopt;
  }
  level.concurrency = std::min(2 * level.concurrency, max_concurrency);
  return level;
}

Saturation FindSaturation(std::span<const Measurement> runs) {
  const auto useful = [](const Measurement& run) {
    return KeptUp(run) ? run.RequestsPerSecond() : 0;
  };
  const double best = useful(*std::ranges::max_element(runs, {}, useful));
  const auto lightest = std::ranges::find_if(
      runs, [&](const Measurement& run) { return useful(run) >= kNearly * best; });
  const size_t run = lightest - runs.begin();
  const bool pushed_further = lightest->level.rate ? !KeptUp(runs.back()) : run + 1 < runs.size();
  return {run, best > 0 && pushed_further};
}

}  // namespace viterbi::cli::load
