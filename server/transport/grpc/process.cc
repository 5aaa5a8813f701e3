#include "server/transport/grpc/process.h"

#include <malloc.h>
#include <sys/resource.h>

#include <algorithm>

#include "absl/synchronization/mutex.h"
#include "server/transport/grpc/library_log.h"

namespace viterbi::grpc_transport {

void ConfigureLibraries(size_t max_memory_bytes, int workers) {
  // Debian builds Abseil with a deadlock detector that slows every lock in gRPC and can abort.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  CaptureLibraryLogs();

  // Faulting fresh pages in costs more than decoding them, so keep some that are freed, but little
  // beside the budget. Each arena keeps its own, where malloc_trim cannot reach them, and by
  // default there are eight for each CPU of the host.
  const int arenas = std::max(4, workers);
  const size_t kept_bytes = std::clamp<size_t>(max_memory_bytes / 16, 4 << 20, 256 << 20) / arenas;
  mallopt(M_ARENA_MAX, arenas);
  mallopt(M_MMAP_THRESHOLD, static_cast<int>(kept_bytes / 2));
  mallopt(M_TRIM_THRESHOLD, static_cast<int>(kept_bytes));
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
