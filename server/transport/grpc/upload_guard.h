#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "server/service/server_state.h"
#include "server/transport/grpc/listener.h"

namespace viterbi::grpc_transport {

// Bounds the memory of messages that are still arriving. Use from one thread at a time.
//
// gRPC collects a whole message before it tells anyone the size, so that memory cannot be reserved.
// Instead the guard measures the process. When memory that is not counted takes more than half of
// what the budget has left, it unloads idle models, or else refuses calls in mid-upload. It also
// ends an upload that has plainly passed --max-message-size, which it can tell if no other call
// shares the connection.
class UploadGuard {
 public:
  UploadGuard(service::ServerState& state, Listener& listener);

  // To be called every few milliseconds, with what UncountedBytes gives.
  void Check(size_t uncounted_bytes);

  // What the process holds beyond the budget's count and its own size at the start.
  size_t UncountedBytes() const;
  bool ShortOfMemory(size_t uncounted_bytes) const;

 private:
  using Clock = scheduler::Clock;
  // One read of one call.
  using Read = std::pair<const service::OpenCall*, Clock::time_point>;

  // What a read's connection had received when the read was first seen, and when it last grew.
  struct Progress {
    uint64_t first_bytes;
    uint64_t bytes;
    Clock::time_point grew_at;
    // What it has received while this was its only call. Empty while there are others.
    std::optional<uint64_t> own_bytes;
  };
  struct Upload;

  std::vector<Upload> FindUploads();
  void RefuseOversized(std::vector<Upload>& uploads);
  // False if that cannot end the shortage of memory.
  bool UnloadIdleModels();
  void MakeRoom(std::vector<Upload> uploads);

  service::ServerState& state_;
  Listener& listener_;
  const size_t baseline_bytes_;
  // When uploads were last looked for, and the reads that were then in progress.
  Clock::time_point inspected_at_;
  std::map<Read, Progress> reads_;
  // The least resident memory since uploads were last looked for.
  size_t inspected_bytes_ = 0;
  Clock::time_point refused_at_;
};

}  // namespace viterbi::grpc_transport
