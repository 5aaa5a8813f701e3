#include "client/cli/load/report.h"

#include <fmt/format.h>
#include <rapidjson/ostreamwrapper.h>
#include <rapidjson/writer.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <sstream>
#include <utility>

#include "common/text.h"

namespace viterbi::cli::load {
namespace {

using JsonWriter = rapidjson::Writer<rapidjson::OStreamWrapper>;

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

void WriteCount(const char* key, int64_t count, JsonWriter& json) {
  json.Key(key);
  json.Int64(count);
}

// JSON has no NaN, so that is written as null.
void WriteNumber(const char* key, double number, JsonWriter& json) {
  json.Key(key);
  std::isfinite(number) ? json.Double(number) : json.Null();
}

void WriteLatency(const char* key, const Histogram& latency, JsonWriter& json) {
  // With no requests there is no latency, and 0 would pass any bound.
  const auto write = [&](const char* name, double ms) {
    WriteNumber(name, latency.count() > 0 ? ms : NAN, json);
  };
  json.Key(key);
  json.StartObject();
  for (const auto& [name, fraction] : kQuantiles) write(name, latency.QuantileMs(fraction));
  write("max", latency.MaxMs());
  write("mean", latency.MeanMs());
  json.EndObject();
}

// Into the object that is open.
void WriteRun(const Measurement& run, JsonWriter& json) {
  WriteCount("concurrency", run.level.concurrency, json);
  WriteNumber("rate", run.level.rate.value_or(NAN), json);
  WriteNumber("seconds", run.seconds, json);
  WriteCount("requests", run.requests(), json);
  WriteCount("errors", run.errors(), json);
  json.Key("errors_by_code");
  json.StartObject();
  for (const auto& [code, failures] : run.failures) {
    WriteCount(absl::StatusCodeToString(code).c_str(), failures.count, json);
  }
  json.EndObject();
  WriteCount("wrong_answers", run.wrong_answers, json);
  WriteCount("warmup_errors", run.warmup_errors, json);
  WriteCount("unsent", run.unsent, json);
  WriteNumber("requests_per_second", run.RequestsPerSecond(), json);
  WriteNumber("steps_per_second", run.StepsPerSecond(), json);
  WriteLatency("latency_ms", run.latency, json);
  WriteLatency("error_latency_ms", run.error_latency, json);
  json.Key("histogram");
  json.StartArray();
  for (const Histogram::Bin& bin : run.latency.Bins()) {
    json.StartObject();
    WriteNumber("below_ms", bin.below_ms, json);
    WriteCount("count", bin.count, json);
    json.EndObject();
  }
  json.EndArray();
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
  std::ostringstream text;
  rapidjson::OStreamWrapper stream(text);
  JsonWriter json(stream);
  json.StartObject();
  json.Key("model");
  json.String(report.model.name().c_str());
  WriteCount("version", report.model.version(), json);
  json.Key("rpc");
  json.String(MethodName(report.rpc));
  WriteRun(report.headline(), json);
  if (report.saturation) {
    json.Key("saturated");
    json.Bool(report.saturation->found);
    json.Key("sweep");
    json.StartArray();
    for (const Measurement& run : report.runs) {
      json.StartObject();
      WriteRun(run, json);
      json.EndObject();
    }
    json.EndArray();
  }
  json.EndObject();
  return text.str() + "\n";
}

}  // namespace viterbi::cli::load
