#pragma once

#include <array>
#include <cmath>

// Every log weight and emission score is rounded to a multiple of 2^-32, and each step's leading
// score is taken out of its row. Sums below 2^21 are then exact in a double, so every kernel and
// every order of evaluation gives the same bits.

namespace viterbi::engine {

inline constexpr double kGridScale = 0x1p32;

// A leading score up to this size leaves room for exact sums in the states 2^20 behind it.
inline constexpr double kOrdinaryScore = 0x1p19;

// A path that trails the leader by more than this is "far": its sums round by 1e-3 a step, and soon
// lose all that ordinary steps add. No far path is given out. It is 2^40, and room for one weight.
inline constexpr double kFarGap = 0x1p40 + 0x1p30;

// What adding a step's scores did to a row.
enum class RowOutcome {
  kAlive,
  // A far path took the lead, so nothing from this step on can be trusted.
  kComeback,
  // Every state is impossible.
  kDead,
};

inline double OnGrid(double value) { return std::rint(value * kGridScale) / kGridScale; }

// A sum kept in two doubles. For terms on the grid it is exact up to 2^70, whatever their order.
class ExactSum {
 public:
  ExactSum() = default;
  explicit ExactSum(std::array<double, 2> parts) : high_(parts[0]), low_(parts[1]) {}

  void Add(double term) {
    const double sum = high_ + term;
    const double taken = sum - high_;
    low_ += (high_ - (sum - taken)) + (term - taken);
    high_ = sum;
  }

  void Add(const ExactSum& other) {
    Add(other.high_);
    Add(other.low_);
  }

  double value() const { return high_ + low_; }
  std::array<double, 2> parts() const { return {high_, low_}; }

 private:
  double high_ = 0;
  double low_ = 0;
};

}  // namespace viterbi::engine
