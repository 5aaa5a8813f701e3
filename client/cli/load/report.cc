#include "client/cli/load/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "common/text.h"

namespace viterbi::cli::load {
namespace {

using Json = nlohmann::ordered_json;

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

Json LatencyJson(const Histogram& latency) {
  Json json;
  for (const auto& [name, fraction] : kQuantiles) json[name] = latency.QuantileMs(fraction);
  json["max"] = latency.MaxMs();
  json["mean"] = latency.MeanMs();
  // With no requests there is no latency, and 0 would pass any bound.
  if (latency.count() == 0) std::fill(json.begin(), json.end(), nullptr);
  return json;
}

Json RunJson(const Measurement& run) {
  Json codes = Json::object();
  for (const auto& [code, failures] : run.failures) {
    codes[absl::StatusCodeToString(code)] = failures.count;
  }
  Json bins = Json::array();
  for (const Histogram::Bin& bin : run.latency.Bins()) {
    bins.push_back({{"below_ms", bin.below_ms}, {"count", bin.count}});
  }
  return {{"concurrency", run.level.concurrency},
          {"rate", run.level.rate ? Json(*run.level.rate) : Json()},
          {"seconds", run.seconds},
          {"requests", run.requests()},
          {"errors", run.errors()},
          {"errors_by_code", codes},
          {"wrong_answers", run.wrong_answers},
          {"warmup_errors", run.warmup_errors},
          {"unsent", run.unsent},
          {"requests_per_second", run.RequestsPerSecond()},
          {"steps_per_second", run.StepsPerSecond()},
          {"latency_ms", LatencyJson(run.latency)},
          {"error_latency_ms", LatencyJson(run.error_latency)},
          {"histogram", bins}};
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
  Json json = {{"model", report.model.name()},
               {"version", report.model.version()},
               {"rpc", MethodName(report.rpc)}};
  json.update(RunJson(report.headline()));
  if (report.saturation) {
    json["saturated"] = report.saturation->found;
    for (const Measurement& run : report.runs) json["sweep"].push_back(RunJson(run));
  }
  return json.dump() + "\n";
}

}  // namespace viterbi::cli::load
