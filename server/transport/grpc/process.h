#pragma once

#include <sched.h>

#include <cstddef>

// Settings that hold for the whole process.
namespace viterbi::grpc_transport {

// Sends what gRPC logs to the server's log, rationed, and fits the allocator to the budget. Call
// once.
void ConfigureLibraries(size_t max_memory_bytes);

// Gives the allocator's free pages back to the system now.
void ReleaseFreedMemory();

// Every connection is a file, and the usual soft limit is 1,024. Returns the new limit.
size_t RaiseFileLimit();

// Threads started during its life do not preempt others when they wake, unless the operator chose
// a policy. Under load, calls are then handled in batches, with far fewer thread switches.
class BatchScheduling {
 public:
  BatchScheduling() { Change(SCHED_OTHER, SCHED_BATCH); }
  ~BatchScheduling() { Change(SCHED_BATCH, earlier_); }

 private:
  static void Change(int from, int to);

  const int earlier_ = sched_getscheduler(0);
};

}  // namespace viterbi::grpc_transport
