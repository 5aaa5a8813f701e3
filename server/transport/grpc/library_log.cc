#include "server/transport/grpc/library_log.h"

#include <string_view>

#include "server/service/telemetry/log.h"

#ifdef VITERBI_RECENT_GRPC
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_sink_registry.h"
#else
#include <google/protobuf/stubs/logging.h>
#include <grpc/support/log.h>
#endif

namespace viterbi::grpc_transport {
namespace {

void Forward(std::string_view message, std::string_view file, bool error, bool fatal) {
  if (fatal) {
    // An abort follows, so this must not wait in the log's queue.
    service::Log(service::LogLevel::kError, message, {{"source", file}});
    service::StopLogging();
  }
  const service::LogLevel level = error ? service::LogLevel::kWarning : service::LogLevel::kDebug;
  if (service::ShouldLogRationed(level)) service::Log(level, message, {{"source", "grpc"}});
}

}  // namespace

#ifdef VITERBI_RECENT_GRPC

void CaptureLibraryLogs() {
  struct Sink final : absl::LogSink {
    void Send(const absl::LogEntry& entry) override {
      Forward(entry.text_message(), entry.source_filename(),
              entry.log_severity() == absl::LogSeverity::kError,
              entry.log_severity() == absl::LogSeverity::kFatal);
    }
  };
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kInfinity);
  // Never destroyed, since gRPC's threads outlive main.
  static absl::LogSink* const sink = new Sink;
  absl::AddLogSink(sink);
}

#else

void CaptureLibraryLogs() {
  gpr_set_log_function([](gpr_log_func_args* entry) {
    const std::string_view message = entry->message;
    Forward(message, entry->file, entry->severity == GPR_LOG_SEVERITY_ERROR,
            message.starts_with("assertion failed"));
  });
  // Its complaints are of callers' messages, and the call's status says the same.
  google::protobuf::SetLogHandler(nullptr);
}

#endif

}  // namespace viterbi::grpc_transport
