#include "server/engine/emissions/counts.h"

#include <array>
#include <cmath>
#include <numbers>

namespace viterbi::engine {
namespace {

// std::lgamma writes a global.
double LogGamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);
}

}  // namespace

double LogFactorial(double x) {
  static const auto kTable = [] {
    std::array<double, kLargeCount> table{};
    for (int i = 0; i < kLargeCount; ++i) table[i] = LogGamma(i + 1);
    return table;
  }();
  return kTable[static_cast<int>(x)];
}

double StirlingRemainder(double x) {
  if (x == 0) return 0;
  if (x < 200) return x * std::log(x) - x - LogGamma(x + 1);
  return -0.5 * std::log(2 * std::numbers::pi * x) - 1 / (12 * x) + 1 / (360 * x * x * x);
}

}  // namespace viterbi::engine
