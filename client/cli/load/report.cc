#include "client/cli/load/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "client/cli/text.h"

namespace viterbi::cli::load {
namespace {

constexpr std::array<std::pair<const char*, double>, 4> kQuantiles = {
    {{"p50", 0.5}, {"p90", 0.9}, {"p99", 0.99}, {"p999", 0.999}}};
constexpr int64_t kLongestBar = 40;

const char* MethodName(Rpc rpc) {
  if (rpc == Rpc::kStream) return "StreamingDecode";
  return rpc == Rpc::kBatch ? "BatchDecode" : "Decode";
}

std::string LatencyText(const Histogram& latency) {
  std::string text;
  for (const auto& [name, fraction] : kQuantiles) {
    text += fmt::format("{} {}   ", name, Figure(latency.QuantileMs(fraction)));
  }
  return text + fmt::format("max {} ms", Figure(latency.MaxMs()));
}

std::string Bars(const Histogram& latency) {
  const std::vector<Histogram::Bin> bins = latency.Bins();
  const int64_t tallest = std::ranges::max(bins, {}, &Histogram::Bin::count).count;
  std::string text;
  for (const Histogram::Bin& bin : bins) {
    // Rounded up, so that one slow request still shows.
    const std::string bar((bin.count * kLongestBar + tallest - 1) / tallest, '#');
    text += fmt::format("  < {:>7} ms {:>11}{}{}\n", Figure(bin.below_ms), Figure(bin.count),
                        bar.empty() ? "" : "  ", bar);
  }
  return text;
}

std::string SweepTable(const Report& report, const Saturation& saturation) {
  constexpr auto kRow = "  {:<26} {:>11} {:>9} {:>9} {:>9}{}\n";
  std::string text = fmt::format(kRow, "load", "requests/s", "p50 ms", "p99 ms", "errors", "");
  for (const Measurement& run : report.runs) {
    const bool marked = saturation.found && &run == &report.headline();
    text += fmt::format(kRow, Describe(run.level, report.rpc), Figure(run.RequestsPerSecond()),
                        Figure(run.latency.QuantileMs(0.5)), Figure(run.latency.QuantileMs(0.99)),
                        Figure(run.errors()), marked ? "  <- saturation" : "");
  }
  if (!saturation.found) text += "  The saturation point lies outside these loads.\n";
  return text + "\n";
}

std::string LatencyJson(const Histogram& latency) {
  // With no requests there is no latency, and 0 would pass any bound.
  const auto number = [&](double ms) {
    return latency.count() == 0 ? "null" : fmt::format("{:.6g}", ms);
  };
  std::string fields;
  for (const auto& [name, fraction] : kQuantiles) {
    fields += fmt::format(R"("{}": {}, )", name, number(latency.QuantileMs(fraction)));
  }
  return fmt::format(R"({{{}"max": {}, "mean": {}}})", fields, number(latency.MaxMs()),
                     number(latency.MeanMs()));
}

std::string JsonFields(const Measurement& run) {
  std::vector<std::string> codes;
  codes.reserve(run.failures.size());
  for (const auto& [code, failures] : run.failures) {
    codes.push_back(
        fmt::format("{}: {}", JsonString(absl::StatusCodeToString(code)), failures.count));
  }
  std::vector<std::string> bins;
  for (const Histogram::Bin& bin : run.latency.Bins()) {
    bins.push_back(fmt::format(R"({{"below_ms": {:.6g}, "count": {}}})", bin.below_ms, bin.count));
  }
  return fmt::format(
      R"("concurrency": {}, "rate": {}, "seconds": {:.6g}, "requests": {}, "errors": {}, )"
      R"("errors_by_code": {{{}}}, "wrong_answers": {}, "warmup_errors": {}, "unsent": {}, )"
      R"("requests_per_second": {:.2f}, "steps_per_second": {:.2f}, "latency_ms": {}, )"
      R"("error_latency_ms": {}, "histogram": [{}])",
      run.level.concurrency, run.level.rate ? fmt::to_string(*run.level.rate) : "null", run.seconds,
      run.requests(), run.errors(), fmt::join(codes, ", "), run.wrong_answers, run.warmup_errors,
      run.unsent, run.RequestsPerSecond(), run.StepsPerSecond(), LatencyJson(run.latency),
      LatencyJson(run.error_latency), fmt::join(bins, ", "));
}

}  // namespace

std::string Title(const Report& report) {
  return fmt::format("{} on {}@{}", MethodName(report.rpc), EscapeCell(report.model.name()),
                     report.model.version());
}

std::string Describe(const Level& level, Rpc rpc) {
  if (rpc != Rpc::kStream) {
    return level.rate ? Figure(*level.rate) + "/s offered"
                      : Figure(level.concurrency) + " in flight";
  }
  const std::string streams =
      Figure(level.concurrency) + (level.concurrency == 1 ? " stream" : " streams");
  return level.rate ? Figure(*level.rate) + "/s on " + streams : streams;
}

std::string Figure(double value) {
  if (value < 100) return fmt::format("{:.3g}", value);
  return fmt::to_string(fmt::group_digits(static_cast<uint64_t>(std::round(value))));
}

std::string ProgressLine(const Measurement& so_far, Rpc rpc) {
  const std::string level = Describe(so_far.level, rpc);
  if (so_far.requests() == 0) return level + ": warming up";
  return fmt::format("{}: {:.0f} s, {} requests/s, p99 {} ms, {} errors", level, so_far.seconds,
                     Figure(so_far.RequestsPerSecond()), Figure(so_far.latency.QuantileMs(0.99)),
                     Figure(so_far.errors()));
}

std::string TextReport(const Report& report) {
  const Measurement& run = report.headline();
  std::string text = report.saturation ? SweepTable(report, *report.saturation) : "";
  const auto line = [&](std::string_view label, const std::string& value) {
    text += fmt::format("  {:<12}{}\n", label, value);
  };
  text += fmt::format("{}, {}, {:.1f} s\n", Title(report), Describe(run.level, report.rpc),
                      run.seconds);
  line("requests", Figure(run.requests()));
  line("throughput", fmt::format("{} requests/s   {} steps/s", Figure(run.RequestsPerSecond()),
                                 Figure(run.StepsPerSecond())));
  if (run.latency.count() > 0) line("latency", LatencyText(run.latency));
  line("errors", Figure(run.errors()));
  for (const auto& [code, failures] : run.failures) {
    line("", fmt::format("{} {}: {}", Figure(failures.count), absl::StatusCodeToString(code),
                         EscapeMessage(failures.first_message)));
  }
  if (run.errors() > 0) line("failed in", LatencyText(run.error_latency));
  if (run.warmup_errors > 0) line("warm-up", Figure(run.warmup_errors) + " more errors");
  if (run.unsent > run.requests() / 100) {
    line("unsent", Figure(run.unsent) + " arrivals were still waiting; the rate was not kept up");
  }
  if (run.latency.count() > 0) text += "\n" + Bars(run.latency);
  return text;
}

std::string JsonReport(const Report& report) {
  std::string sweep;
  if (report.saturation) {
    std::vector<std::string> runs;
    runs.reserve(report.runs.size());
    for (const Measurement& run : report.runs) runs.push_back("{" + JsonFields(run) + "}");
    sweep = fmt::format(R"(, "saturated": {}, "sweep": [{}])", report.saturation->found,
                        fmt::join(runs, ", "));
  }
  return fmt::format(R"({{"model": {}, "version": {}, "rpc": "{}", {}{}}})"
                     "\n",
                     JsonString(report.model.name()), report.model.version(),
                     MethodName(report.rpc), JsonFields(report.headline()), sweep);
}

}  // namespace viterbi::cli::load
