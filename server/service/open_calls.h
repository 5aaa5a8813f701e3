#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "server/scheduler/worker_pool.h"
#include "server/service/methods.h"

namespace viterbi::service {

// A call as the watchdog and the drain see it. Any thread may use it, even after the call is over.
class OpenCall {
 public:
  struct Activity {
    CallKind kind = CallKind::kProbe;
    // Its client loses nothing by moving to another server at once.
    bool movable = false;
    // Its status waits behind a reply.
    bool ended = false;
    // Since when gRPC has been collecting the next message, if it is.
    std::optional<scheduler::Clock::time_point> reading_since;
    // Since when the call has been held up by its client, if it is: by either of these.
    std::optional<scheduler::Clock::time_point> no_message_since;
    std::optional<scheduler::Clock::time_point> reply_unread_since;
    // The size of its latest chunk, if it has had one.
    std::optional<size_t> chunk_bytes;
  };

  virtual ~OpenCall() = default;

  virtual Activity activity() const = 0;
  // The client's HOST:PORT; empty once the call is over.
  virtual std::string peer() const = 0;
  // Tells it that the server's phase is no longer kServing.
  virtual void NoteShutdown() = 0;
  // Stops the work, and ends the call with `reason` after the replies that are on their way.
  virtual void Interrupt(const absl::Status& reason) = 0;
  // The same, but drops those replies: for a client that does not read.
  virtual void Abort(const absl::Status& reason) = 0;
};

// Owns every call from its start until gRPC is done with it.
class OpenCalls {
 public:
  using Entry = std::list<std::shared_ptr<OpenCall>>::iterator;

  Entry Add(std::shared_ptr<OpenCall> call) {
    const std::lock_guard lock(mutex_);
    return calls_.insert(calls_.end(), std::move(call));
  }

  void Remove(Entry entry) {
    // Outlives the lock, since freeing a large reply is slow.
    std::list<std::shared_ptr<OpenCall>> removed;
    const std::lock_guard lock(mutex_);
    removed.splice(removed.end(), calls_, entry);
  }

  std::vector<std::shared_ptr<OpenCall>> Snapshot() const {
    const std::lock_guard lock(mutex_);
    return {calls_.begin(), calls_.end()};
  }

  size_t size() const {
    const std::lock_guard lock(mutex_);
    return calls_.size();
  }

 private:
  // Guards `calls_`.
  mutable std::mutex mutex_;
  std::list<std::shared_ptr<OpenCall>> calls_;
};

}  // namespace viterbi::service
