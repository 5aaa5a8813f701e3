#include "server/service/telemetry/log.h"

#include <chrono>
#include <memory>
#include <mutex>
#include <string>

#include "common/text.h"
#include "spdlog/async.h"
#include "spdlog/sinks/stdout_sinks.h"

namespace viterbi::service {
namespace {

struct LogState {
  LogFormat format = LogFormat::kText;
  std::shared_ptr<spdlog::details::thread_pool> writer;
  std::shared_ptr<spdlog::logger> logger;

  // Guards the rest.
  std::mutex mutex;
  std::chrono::steady_clock::time_point ration_end;
  int rationed = 0;
};

// Never destroyed, since gRPC's threads may log while the process exits.
LogState& State() {
  static auto* const state = new LogState;
  return *state;
}

spdlog::level::level_enum ToSpdlog(LogLevel level) {
  constexpr spdlog::level::level_enum kLevels[] = {spdlog::level::debug, spdlog::level::info,
                                                   spdlog::level::warn, spdlog::level::err};
  return kLevels[static_cast<int>(level)];
}

}  // namespace

void StartLogging(LogFormat format, LogLevel level) {
  constexpr size_t kQueuedEntries = 2048;
  LogState& state = State();
  state.format = format;
  state.writer = std::make_shared<spdlog::details::thread_pool>(kQueuedEntries, 1);
  state.logger = std::make_shared<spdlog::async_logger>(
      "", std::make_shared<spdlog::sinks::stderr_sink_mt>(), state.writer,
      spdlog::async_overflow_policy::overrun_oldest);
  state.logger->set_level(ToSpdlog(level));
  state.logger->set_pattern(format == LogFormat::kJson
                                ? R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l",%v})"
                                : "%Y-%m-%dT%H:%M:%S.%eZ %l %v",
                            spdlog::pattern_time_type::utc);
}

void StopLogging() {
  State().logger->set_level(spdlog::level::off);
  State().writer.reset();
}

bool ShouldLog(LogLevel level) { return State().logger->should_log(ToSpdlog(level)); }

void Log(LogLevel level, std::string_view message, std::initializer_list<LogField> fields) {
  if (!ShouldLog(level)) return;
  const bool json = State().format == LogFormat::kJson;
  // JSON's escapes serve the text format too.
  const std::string quoted = AsciiJsonString(message);
  std::string line = json ? "\"message\":" + quoted : quoted.substr(1, quoted.size() - 2);
  for (const auto& [name, value] : fields) {
    if (value.empty()) continue;
    line += json ? "," + AsciiJsonString(name) + ":" : std::string(" ") + name + "=";
    line += AsciiJsonString(value);
  }
  State().logger->log(ToSpdlog(level), spdlog::string_view_t(line));
}

bool ShouldLogRationed(LogLevel level) {
  constexpr int kPerSecond = 50;
  if (ShouldLog(LogLevel::kDebug)) return true;
  if (!ShouldLog(level)) return false;
  LogState& state = State();
  const std::lock_guard lock(state.mutex);
  if (const auto now = std::chrono::steady_clock::now(); now >= state.ration_end) {
    if (state.rationed > kPerSecond) {
      Log(LogLevel::kWarning, "entries were left out of the log",
          {{"count", std::to_string(state.rationed - kPerSecond)}});
    }
    state.ration_end = now + std::chrono::seconds(1);
    state.rationed = 0;
  }
  return ++state.rationed <= kPerSecond;
}

}  // namespace viterbi::service
