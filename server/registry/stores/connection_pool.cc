#include "server/registry/stores/connection_pool.h"

#include <chrono>

namespace viterbi::registry {

absl::StatusOr<std::unique_ptr<Connection>> ConnectionPool::Take() {
  for (const std::lock_guard lock(idle_mutex_); !idle_.empty();) {
    std::unique_ptr<Connection> connection = std::move(idle_.back());
    idle_.pop_back();
    if (connection->IsOpen()) return connection;
  }
  return Connect();
}

// A database that is frozen or cut off makes each attempt wait for its timeout. Only one caller at
// a time does so, or a queue of them would take minutes to fail.
absl::StatusOr<std::unique_ptr<Connection>> ConnectionPool::Connect() {
  constexpr auto kSlow = std::chrono::seconds(1);
  std::unique_lock lock(connect_mutex_);
  if (!slow_failure_.ok() && connecting_ > 0) return slow_failure_;
  ++connecting_;
  lock.unlock();
  const auto start = std::chrono::steady_clock::now();
  auto connection = database_.connect();
  const bool slow = std::chrono::steady_clock::now() - start >= kSlow;
  lock.lock();
  --connecting_;
  slow_failure_ = slow ? connection.status() : absl::OkStatus();
  return connection;
}

// A connection on which anything but a search has failed is closed, whatever state it is in.
void ConnectionPool::GiveBack(std::unique_ptr<Connection> connection, const absl::Status& outcome) {
  constexpr size_t kMostIdle = 4;
  const std::lock_guard lock(idle_mutex_);
  if (absl::IsUnavailable(outcome)) {
    // After a failover the others would each hang in turn.
    idle_.clear();
  } else if ((outcome.ok() || absl::IsNotFound(outcome)) && idle_.size() < kMostIdle) {
    idle_.push_back(std::move(connection));
  }
}

}  // namespace viterbi::registry
