#include "server/transport/grpc/process.h"

#include <sys/resource.h>

#include <string_view>

#include "absl/synchronization/mutex.h"
#include "server/service/telemetry/log.h"

#ifdef VITERBI_RECENT_GRPC
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_sink_registry.h"
#else
#include <google/protobuf/stubs/logging.h>
#include <grpc/support/log.h>
#endif

#ifdef VITERBI_JEMALLOC
#include <jemalloc/jemalloc.h>

// Faulting fresh pages in costs more than decoding them, so freed ones, large blocks included, wait
// up to 5 s to be used again. Then a thread of jemalloc's unmaps them: kept mapped, they would
// count against a limit such as `ulimit -d`. By default a small request may not split a large
// freed block, and takes fresh pages instead.
const char* malloc_conf =
    "background_thread:true,dirty_decay_ms:5000,oversize_threshold:0,retain:false,"
    "lg_extent_max_active_fit:64";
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

}  // namespace

void ConfigureLibraries([[maybe_unused]] size_t max_memory_bytes) {
  // Debian builds Abseil with a deadlock detector that slows every lock in gRPC and can abort.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  CaptureLibraryLogs();
#ifdef VITERBI_JEMALLOC
  // Between two ticks of the watchdog, freed pages could outgrow a budget this small.
  if (max_memory_bytes <= size_t{64} << 20) {
    ssize_t at_once = 0;
    for (const char* setting : {"arenas.dirty_decay_ms", "arena.0.dirty_decay_ms"}) {
      mallctl(setting, nullptr, nullptr, &at_once, sizeof at_once);
    }
  }
#endif
}

void ReleaseFreedMemory() {
#ifdef VITERBI_JEMALLOC
  static_assert(MALLCTL_ARENAS_ALL == 4096);
  mallctl("arena.4096.purge", nullptr, nullptr, nullptr, 0);
#endif
}

size_t RaiseFileLimit() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  const rlimit raised = {files.rlim_max, files.rlim_max};
  return setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : files.rlim_cur;
}

void BatchScheduling::Change(int from, int to) {
  const sched_param no_priority{};
  if (sched_getscheduler(0) == from) sched_setscheduler(0, to, &no_priority);
}

}  // namespace viterbi::grpc_transport
