#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "server/service/call.h"
#include "server/transport/grpc/listener.h"

namespace viterbi::grpc_transport {

// Bounds the memory of messages that are still arriving. Use from one thread at a time.
//
// gRPC collects a whole message before it tells anyone the size, so that memory cannot be reserved.
// The guard measures the process instead, and has one rule. When memory that the budget does not
// count takes over half of what the budget has left, it refuses the reads whose connection is
// receiving. The oldest one and live streams are spared, unless the process passes the budget.
class UploadGuard {
 public:
  UploadGuard(service::ServerState& state, Listener& listener);

  // To be called every few milliseconds.
  void Check();

 private:
  using Clock = scheduler::Clock;

  struct Upload {
    std::shared_ptr<service::Call> call;
    Clock::time_point since;
    // What its connection has received since the guard first saw this read.
    uint64_t bytes;
    // A stream whose last chunk was small. It probably only shares a connection with an upload.
    bool live_stream;
  };

  // What the process holds beyond the budget's count and its own size at the start.
  size_t UncountedBytes() const;
  // What the budget has left.
  size_t Room() const { return state_.budget.limit() - state_.budget.used(); }
  // Oldest first.
  std::vector<Upload> FindUploads();
  // False if that cannot make enough room.
  bool UnloadIdleModels();
  void Refuse(const Upload& upload, const absl::Status& reason);

  service::ServerState& state_;
  Listener& listener_;
  const size_t baseline_bytes_;
  // By call and start of the read: what its connection had received when it was first seen.
  std::map<std::pair<const service::Call*, Clock::time_point>, uint64_t> first_seen_;
  // The least resident memory since FindUploads last ran.
  size_t least_resident_bytes_ = 0;
  Clock::time_point refused_at_;
};

}  // namespace viterbi::grpc_transport
