#include "client/cli/load/plot.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "client/cli/text.h"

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
    x_step = std::pow(10, std::floor(std::log10(most)));
    if (const double steps = most / x_step; steps < 4) x_step /= steps < 1.6 ? 5 : 2;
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

std::string Text(double x, double y, std::string_view attributes, std::string_view text) {
  return fmt::format("<text x='{:.1f}' y='{:.1f}' {}>{}</text>\n", x, y, attributes,
                     EscapeXml(text));
}

std::string Line(double x1, double y1, double x2, double y2,
                 std::string_view attributes = "stroke='#e2e2e2'") {
  return fmt::format("<path d='M{:.1f} {:.1f}L{:.1f} {:.1f}' {}/>\n", x1, y1, x2, y2, attributes);
}

std::string Grid(const Axes& axes) {
  std::string svg;
  for (int i = 0; i <= axes.x_steps; ++i) {
    const double x = axes.X(i * axes.x_step);
    svg += Line(x, kTop, x, kBottom);
    svg += Text(x, kBottom + 18, "text-anchor='middle'", Figure(i * axes.x_step));
  }
  for (int decade = axes.low_decade; decade <= axes.high_decade; ++decade) {
    for (const int multiple : {1, 2, 5}) {
      if (decade == axes.high_decade && multiple > 1) break;
      const double ms = multiple * std::pow(10, decade);
      svg += Line(kLeft, axes.Y(ms), kRight, axes.Y(ms));
      svg += Text(kLeft - 8, axes.Y(ms) + 4, "text-anchor='end'", Figure(ms));
    }
  }
  return svg +
         Text((kLeft + kRight) / 2, kHeight - 16, "text-anchor='middle'",
              "Successful requests per second") +
         Text(-(kTop + kBottom) / 2, 22, "text-anchor='middle' transform='rotate(-90)'",
              "Latency, ms");
}

std::string Curve(const Runs& runs, Rpc rpc, const Axes& axes, int percentile, const char* colour,
                  double legend_x) {
  std::string points, dots;
  for (const Measurement* run : runs) {
    const double ms = run->latency.QuantileMs(percentile / 100.0);
    const double x = axes.X(run->RequestsPerSecond());
    points += fmt::format("{:.1f},{:.1f} ", x, axes.Y(ms));
    dots += fmt::format(
        "<circle cx='{:.1f}' cy='{:.1f}' r='4' fill='{}'><title>{}: {} ms</title></circle>\n", x,
        axes.Y(ms), colour, Describe(run->level, rpc), Figure(ms));
  }
  const std::string stroke = fmt::format("fill='none' stroke='{}' stroke-width='2'", colour);
  return fmt::format("<polyline points='{}' {}/>\n", points, stroke) + dots +
         Line(legend_x, 26, legend_x + 20, 26, stroke) +
         Text(legend_x + 26, 30, "", fmt::format("p{}", percentile));
}

}  // namespace

std::string LatencyPlot(const Report& report) {
  Runs runs;
  for (const Measurement& run : report.runs) {
    if (run.latency.count() > 0) runs.push_back(&run);
  }
  const Axes axes(runs);
  std::string svg = fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{0}' height='{1}' viewBox='0 0 {0} {1}' "
      "font-family='sans-serif' font-size='12' fill='#222'>\n"
      "<rect width='{0}' height='{1}' fill='white'/>\n",
      kWidth, kHeight);
  svg += Text(kLeft, 30, "font-size='16'", Shortened(Title(report), 52)) + Grid(axes);
  if (report.saturation && report.saturation->found) {
    const Measurement& run = report.headline();
    const double x = axes.X(run.RequestsPerSecond());
    svg += Line(x, kTop - 18, x, kBottom, "stroke='#666' stroke-dasharray='4 4'");
    svg += Text(x - 6, kTop - 8, "text-anchor='end'",
                fmt::format("Saturation: {}/s with {}", Figure(run.RequestsPerSecond()),
                            Describe(run.level, report.rpc)));
  }
  return svg + Curve(runs, report.rpc, axes, 50, "#0072b2", kRight - 120) +
         Curve(runs, report.rpc, axes, 99, "#d55e00", kRight - 50) + "</svg>\n";
}

}  // namespace viterbi::cli::load
