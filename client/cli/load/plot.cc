#include "client/cli/load/plot.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "client/cli/svg.h"
#include "common/text.h"

namespace viterbi::cli::load {
namespace {

constexpr double kWidth = 760, kHeight = 460;
constexpr double kLeft = 76, kRight = 720, kTop = 64, kBottom = 400;

using Runs = std::vector<const Measurement*>;

// Throughput is linear from 0; latency is logarithmic, over whole decades.
class Axes {
 public:
  explicit Axes(const Runs& runs) {
    double most = 1, quickest = runs.empty() ? 1 : INFINITY, slowest = 0;
    for (const Measurement* run : runs) {
      most = std::max(most, run->RequestsPerSecond());
      quickest = std::min(quickest, run->latency.QuantileMs(0.5));
      slowest = std::max(slowest, run->latency.QuantileMs(0.99));
    }
    x_step = RoundInterval(most / 8);
    x_steps = std::ceil(most / x_step);
    low_decade = std::floor(std::log10(quickest));
    high_decade = std::max<double>(std::ceil(std::log10(slowest)), low_decade + 1);
  }

  double X(double per_second) const {
    return std::lerp(kLeft, kRight, per_second / (x_step * x_steps));
  }
  double Y(double ms) const {
    return std::lerp(kBottom, kTop, (std::log10(ms) - low_decade) / (high_decade - low_decade));
  }

  double x_step;
  int x_steps;
  int low_decade;
  int high_decade;
};

std::string Line(double x1, double y1, double x2, double y2) {
  return fmt::format("M{:.1f} {:.1f}L{:.1f} {:.1f}", x1, y1, x2, y2);
}

void DrawGrid(const Axes& axes, Svg& svg) {
  std::string lines;
  for (int i = 0; i <= axes.x_steps; ++i) {
    const double x = axes.X(i * axes.x_step);
    lines += Line(x, kTop, x, kBottom);
    svg.Text(x, kBottom + 18, Figure(i * axes.x_step), "text-anchor='middle'");
  }
  for (int decade = axes.low_decade; decade <= axes.high_decade; ++decade) {
    for (const int multiple : {1, 2, 5}) {
      if (decade == axes.high_decade && multiple > 1) break;
      const double ms = multiple * std::pow(10, decade);
      lines += Line(kLeft, axes.Y(ms), kRight, axes.Y(ms));
      svg.Text(kLeft - 8, axes.Y(ms) + 4, Figure(ms), "text-anchor='end'");
    }
  }
  svg.Path(lines, "stroke='#e2e2e2'");
  svg.Text((kLeft + kRight) / 2, kHeight - 16, "Successful requests per second",
           "text-anchor='middle'");
  svg.Text(-(kTop + kBottom) / 2, 22, "Latency, ms",
           "text-anchor='middle' transform='rotate(-90)'");
}

void DrawCurve(const Runs& runs, Rpc rpc, const Axes& axes, int percentile, const char* color,
               double legend_x, Svg& svg) {
  std::string line = Line(legend_x, 26, legend_x + 20, 26);
  for (const Measurement* run : runs) {
    const double ms = run->latency.QuantileMs(percentile / 100.0);
    const double x = axes.X(run->RequestsPerSecond());
    line += fmt::format("{}{:.1f} {:.1f}", run == runs[0] ? 'M' : 'L', x, axes.Y(ms));
    svg.Markup(fmt::format(
        "<circle cx='{:.1f}' cy='{:.1f}' r='4' fill='{}'><title>{}: {} ms</title></circle>", x,
        axes.Y(ms), color, Describe(run->level, rpc), Figure(ms)));
  }
  svg.Path(line, fmt::format("fill='none' stroke='{}' stroke-width='2'", color));
  svg.Text(legend_x + 26, 30, fmt::format("p{}", percentile));
}

}  // namespace

std::string LatencyPlot(const Report& report) {
  Runs runs;
  for (const Measurement& run : report.runs) {
    if (run.latency.count() > 0) runs.push_back(&run);
  }
  const Axes axes(runs);
  Svg svg;
  svg.Text(kLeft, 30, Shortened(Title(report), 52), "font-size='16'");
  DrawGrid(axes, svg);
  if (report.saturation && report.saturation->found) {
    const Measurement& run = report.headline();
    const double x = axes.X(run.RequestsPerSecond());
    svg.Path(Line(x, kTop - 18, x, kBottom), "stroke='#666' stroke-dasharray='4 4'");
    svg.Text(x - 6, kTop - 8,
             fmt::format("Saturation: {}/s with {}", Figure(run.RequestsPerSecond()),
                         Describe(run.level, report.rpc)),
             "text-anchor='end'");
  }
  DrawCurve(runs, report.rpc, axes, 50, "#0072b2", kRight - 120, svg);
  DrawCurve(runs, report.rpc, axes, 99, "#d55e00", kRight - 50, svg);
  return svg.Document(kWidth, kHeight, Title(report));
}

}  // namespace viterbi::cli::load
