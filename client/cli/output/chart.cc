#include "client/cli/output/chart.h"

#include <fmt/format.h>

#include <numeric>

#include "client/cli/svg.h"
#include "common/text.h"

namespace viterbi::cli {
namespace {

constexpr double kWidth = 1120;
constexpr double kLeft = 84;
constexpr double kPlotWidth = kWidth - kLeft - 36;
constexpr double kCharacterWidth = 7.2;

constexpr std::array<const char*, Chart::kColors> kPalette = {
    "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#e3d200",
    "#7b4fb5", "#8c564b", "#8fc31f", "#b2004b", "#00c2c7", "#1b2f7a", "#ff9d9a",
    "#4d6b00", "#c9a7f5", "#c7a26b", "#00594f", "#f02ed6", "#9be3b0"};

// Wide scripts take more bytes and more room.
double TextWidth(std::string_view text) { return kCharacterWidth * text.size(); }

class Painter {
 public:
  explicit Painter(const Chart& chart) : chart_(chart) {}

  std::string Draw() {
    DefineBands();
    svg_.Text(kLeft, 28, Shortened(chart_.title, 90), R"(font-size="18" font-weight="bold")");
    svg_.Text(kLeft, 48, chart_.subtitle, R"(fill="#555")");
    y_ = 72;
    DrawLegend();
    const double top = y_;
    DrawStrip();
    for (const Chart::Panel& panel : chart_.panels) DrawPanel(panel);
    DrawSequences(top);
    DrawAxis();
    return svg_.Document(kWidth, y_, chart_.title);
  }

 private:
  double X(double step) const {
    return kLeft + kPlotWidth * step / std::max<int64_t>(chart_.steps, 1);
  }
  double SliceStart(size_t slice) const {
    return X(std::min<int64_t>(slice * chart_.slice_steps, chart_.steps));
  }

  std::string Color(int color) const {
    if (color >= Chart::kColors) return color == Chart::kGapColor ? "#e4e4e4" : "#8a8a8a";
    if (!chart_.ramp) return kPalette[color];
    const double along = color / (Chart::kColors - 1.0);
    return fmt::format("rgb({:.0f},{:.0f},{:.0f})", 50 + 200 * along * along, 40 + 180 * along,
                       170 - 130 * along);
  }

  static std::string Box(double left, double right, double top, double bottom) {
    return fmt::format("M{:.1f} {:.4g}H{:.1f}V{:.4g}H{:.1f}z", left, top, right, bottom, left);
  }

  void Fill(const std::string& boxes, int color) {
    svg_.Path(boxes, fmt::format(R"(fill="{}" shape-rendering="crispEdges")", Color(color)));
  }

  void DrawLegend() {
    double x = kLeft;
    for (int color = 0; color <= Chart::kGapColor; ++color) {
      int64_t steps = 0;
      for (const Chart::Slice& slice : chart_.slices) steps += slice.color_steps[color];
      if (steps == 0) continue;
      const char* special = color == Chart::kGapColor ? "nothing observed" : "other states";
      const std::string name =
          color < Chart::kColors ? Shortened(chart_.legend[color], 32) : special;
      const std::string text = fmt::format("{} ({:.3g}%)", name, 100.0 * steps / chart_.steps);
      if (x > kLeft && x + 18 + TextWidth(text) > kWidth) {
        x = kLeft;
        y_ += 20;
      }
      Fill(Box(x, x + 12, y_ - 10, y_ + 2), color);
      svg_.Text(x + 17, y_, text);
      x += 34 + TextWidth(text);
    }
    y_ += chart_.sequences.size() > 1 ? 32 : 16;
  }

  // Boxes for `color`, one for each series of slices to which extent(slice) gives the same top and
  // bottom.
  template <typename Extent>
  void DrawBoxes(int color, Extent extent) {
    std::string boxes;
    for (size_t start = 0, end = 0; start < chart_.slices.size(); start = end) {
      const std::pair<double, double> box = extent(chart_.slices[start]);
      while (end < chart_.slices.size() && extent(chart_.slices[end]) == box) ++end;
      if (box.first < box.second)
        boxes += Box(SliceStart(start), SliceStart(end), box.first, box.second);
    }
    Fill(boxes, color);
  }

  // One unit high: each slice's commonest colour. Every panel stretches it for a background.
  void DefineBands() {
    svg_.Markup(R"(<defs><g id="bands">)");
    for (int color = 0; color <= Chart::kGapColor; ++color) {
      DrawBoxes(color, [&](const Chart::Slice& slice) {
        const auto commonest = std::ranges::max_element(slice.color_steps);
        return std::pair(0.0, commonest - slice.color_steps.begin() == color ? 1.0 : 0.0);
      });
    }
    svg_.Markup("</g></defs>");
  }

  // Where a slice holds several states, their shares are stacked, so that brief ones still show.
  void DrawStrip() {
    const double height = chart_.slice_steps == 1 ? 24 : 48;
    for (int color = 0; color <= Chart::kGapColor; ++color) {
      DrawBoxes(color, [&](const Chart::Slice& slice) {
        const auto& steps = slice.color_steps;
        const double unit = height / std::reduce(steps.begin(), steps.end());
        const int64_t before = std::reduce(steps.begin(), steps.begin() + color);
        return std::pair(std::round(y_ + before * unit),
                         std::round(y_ + (before + steps[color]) * unit));
      });
    }
    svg_.Text(kLeft - 8, y_ + height / 2 + 4, "state", R"(text-anchor="end")");
    y_ += height;
  }

  void DrawPanel(const Chart::Panel& panel) {
    const double height = chart_.panels.size() > 4                    ? 84
                          : panel.style == Chart::Style::kProbability ? 80
                                                                      : 130;
    const double top = y_ + 22;
    y_ = top + height;
    svg_.Text(kLeft, top - 6, Shortened(panel.title, 90), R"(font-weight="bold")");
    svg_.Markup(fmt::format(
        R"svg(<use xlink:href="#bands" transform="translate(0 {}) scale(1 {})" opacity="0.3"/>)svg",
        top, height));
    svg_.Path(Box(kLeft, kLeft + kPlotWidth, top, y_), R"(fill="none" stroke="#bbb")");

    const auto [low, high] = RangeOf(panel);
    const auto y_of = [&, low = low, high = high](double value) {
      return y_ - 6 - (height - 12) * ((value - low) / (high - low));
    };
    const double interval =
        panel.value_names.empty() ? RoundInterval((high - low) / (height > 100 ? 6 : 4.9)) : 1;
    for (int i = 0; i < 16; ++i) {
      const double value = (std::ceil(low / interval) + i) * interval + 0.0;
      if (value > high) break;
      svg_.Path(fmt::format("M{} {:.1f}h-4", kLeft, y_of(value)), R"(stroke="#888")");
      svg_.Text(kLeft - 8, y_of(value) + 4,
                panel.value_names.empty() ? fmt::format("{:.9g}", value)
                                          : Shortened(panel.value_names[std::lround(value)], 9),
                R"(text-anchor="end" fill="#555")");
    }
    DrawSeries(panel, y_of);
  }

  // Each slice's mean, over a shade for its range.
  void DrawSeries(const Chart::Panel& panel, const auto& y_of) {
    const bool dots = panel.style == Chart::Style::kDots && chart_.slice_steps == 1;
    std::string line;
    std::string ranges;
    bool pen_down = false;
    for (size_t i = 0; i < chart_.slices.size(); ++i) {
      const Chart::Spread& spread = chart_.slices[i].spreads[panel.series];
      const double x = (SliceStart(i) + SliceStart(i + 1)) / 2;
      if (spread.count > 0) {
        line += fmt::format(fmt::runtime(pen_down ? "L{:.1f} {:.1f}" : "M{:.1f} {:.1f}h0"), x,
                            y_of(spread.sum / spread.count));
      }
      if (spread.least < spread.most && panel.style != Chart::Style::kShare) {
        ranges += fmt::format("M{:.1f} {:.1f}V{:.1f}", x, y_of(spread.least), y_of(spread.most));
      }
      pen_down = spread.count > 0 && !dots;
    }
    svg_.Path(
        ranges,
        fmt::format(
            R"(stroke="#222" opacity="0.3" stroke-width="{:.2f}" shape-rendering="crispEdges")",
            SliceStart(1) - kLeft));
    svg_.Path(line, fmt::format(R"(fill="none" stroke="#1a1a1a" stroke-width="{:.1f}" )"
                                R"(stroke-linecap="round" stroke-linejoin="round")",
                                dots ? std::clamp(SliceStart(1) - kLeft, 2.0, 8.0) : 1.2));
  }

  std::pair<double, double> RangeOf(const Chart::Panel& panel) const {
    if (panel.style == Chart::Style::kProbability) return {0, 1};
    if (!panel.value_names.empty()) return {-0.4, panel.value_names.size() - 0.6};
    Chart::Spread all;
    for (const Chart::Slice& slice : chart_.slices) {
      Chart::Spread spread = slice.spreads[panel.series];
      if (panel.style == Chart::Style::kShare && spread.count > 0) {
        spread.least = spread.most = spread.sum / spread.count;
      }
      all.Add(spread);
    }
    if (all.count == 0) return {0, 1};
    const double margin = all.least < all.most ? 0 : std::max(std::abs(all.most) / 8, 1.0);
    return {all.least - margin, all.most + margin};
  }

  void DrawSequences(double top) {
    if (chart_.sequences.size() < 2) return;
    double free_from = 0;
    for (const auto& [step, name] : chart_.sequences) {
      svg_.Path(fmt::format("M{:.1f} {}V{}", X(step), top - 4, y_),
                R"(stroke="#333" stroke-dasharray="3 3")");
      const std::string text = Shortened(name, 16);
      if (X(step) < free_from || X(step) + TextWidth(text) > kWidth) continue;
      svg_.Text(X(step), top - 7, text, R"(fill="#555")");
      free_from = X(step) + TextWidth(text) + 6;
    }
  }

  void DrawAxis() {
    const bool captions = !chart_.axis_title.empty();
    const auto interval =
        static_cast<int64_t>(RoundInterval(std::max(chart_.steps / (captions ? 6.0 : 9.0), 1.0)));
    for (int64_t step = 0; step < chart_.steps; step += interval) {
      // A caption belongs to its slice's first step.
      const int64_t slice = step / chart_.slice_steps;
      const double x = X((captions ? slice * chart_.slice_steps : step) + 0.5);
      const std::string text = captions
                                   ? Shortened(chart_.slices[slice].caption, 20)
                                   : fmt::to_string(fmt::group_digits(static_cast<uint64_t>(step)));
      if (x + TextWidth(text) / 2 > kWidth) break;
      svg_.Path(fmt::format("M{:.1f} {}v5", x, y_), R"(stroke="#888")");
      svg_.Text(x, y_ + 18, text, R"(text-anchor="middle" fill="#555")");
    }
    svg_.Text(kLeft + kPlotWidth / 2, y_ + 38, captions ? Shortened(chart_.axis_title, 60) : "step",
              R"(text-anchor="middle")");
    y_ += 52;
  }

  const Chart& chart_;
  Svg svg_;
  // How far down the picture has been drawn.
  double y_ = 0;
};

}  // namespace

std::string DrawSvg(const Chart& chart) { return Painter(chart).Draw(); }

}  // namespace viterbi::cli
