#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace viterbi::cli {

// A decoded file, reduced to what a picture can show. No text here is escaped.
struct Chart {
  // Colours 0 to kColors - 1 stand for labels.
  static constexpr int kColors = 20;
  static constexpr int kOtherColor = kColors;
  static constexpr int kGapColor = kColors + 1;

  // A series' values over one slice of time.
  struct Spread {
    double least = HUGE_VAL;
    double most = -HUGE_VAL;
    double sum = 0;
    int64_t count = 0;

    void Add(const Spread& other) {
      least = std::min(least, other.least);
      most = std::max(most, other.most);
      sum += other.sum;
      count += other.count;
    }
  };

  // `slice_steps` consecutive steps; the last may have fewer.
  struct Slice {
    std::array<int64_t, kGapColor + 1> color_steps = {};
    // One for each series.
    std::vector<Spread> spreads;
    // The first carried cell, such as a date.
    std::string caption;
  };

  enum class Style { kLine, kDots, kShare, kProbability };
  struct Panel {
    std::string title;
    size_t series;
    Style style;
    // With kDots: the names of the values 0, 1, 2 and so on.
    std::vector<std::string> value_names = {};
  };

  std::string title;
  std::string subtitle;
  std::string axis_title;
  int64_t steps = 0;
  int64_t slice_steps = 1;
  std::vector<Slice> slices;
  std::vector<Panel> panels;
  // By colour.
  std::vector<std::string> legend;
  // Whether the colours stand for an ordered range.
  bool ramp = false;
  // The first step and the name of each sequence, if they are few enough to mark.
  std::vector<std::pair<int64_t, std::string>> sequences;
};

std::string DrawSvg(const Chart& chart);

}  // namespace viterbi::cli
