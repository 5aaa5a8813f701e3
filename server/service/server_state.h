#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "server/jobs/memory_account.h"
#include "server/registry/registry.h"
#include "server/scheduler/gate.h"
#include "server/scheduler/memory_budget.h"
#include "server/scheduler/worker_pool.h"
#include "server/service/methods.h"
#include "server/service/options.h"
#include "server/service/telemetry/metrics.h"
#include "server/service/tokens.h"

namespace viterbi::service {

enum class Phase {
  kServing,
  // Health says NOT_SERVING, but every call is still served, while proxies take note.
  kLeaving,
  // New calls are refused.
  kDraining,
};

// Owns every call from its start until its transport is done with it.
class OpenCalls {
 public:
  using Entry = std::list<std::shared_ptr<Call>>::iterator;

  Entry Add(std::shared_ptr<Call> call) {
    const std::lock_guard lock(mutex_);
    return calls_.insert(calls_.end(), std::move(call));
  }

  void Remove(Entry entry) {
    // Outlives the lock, since freeing a large reply is slow.
    std::list<std::shared_ptr<Call>> removed;
    const std::lock_guard lock(mutex_);
    removed.splice(removed.end(), calls_, entry);
  }

  std::vector<std::shared_ptr<Call>> Snapshot() const {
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
  std::list<std::shared_ptr<Call>> calls_;
};

// What all calls share. Any number of threads may use each part.
struct ServerState {
  // With every default filled in.
  const ServerOptions options;
  const Tokens tokens;
  scheduler::MemoryBudget& budget;

  std::atomic<Phase> phase = Phase::kServing;
  jobs::MemoryAccount model_memory{budget, jobs::MemoryAccount::Holder::kModels};
  std::unique_ptr<registry::Registry> registry = nullptr;

  scheduler::Gate decode_queue{options.max_queue};
  scheduler::Gate store_queue{options.max_queue};
  scheduler::Gate streams{options.max_streams};
  scheduler::Gate probes{kMaxProbes};
  // Apart from the other probes, since clients may each keep a watch open.
  scheduler::Gate health_checks{kMaxProbes};
  OpenCalls calls = {};

  scheduler::WorkerPool workers{options.workers, options.workers + 2};
  // The store's threads are kept apart, so that a slow store or a long compilation delays no
  // decode, and a queue of registrations delays no look-up.
  scheduler::WorkerPool lookups{0, 4};
  scheduler::WorkerPool changes{0, 2};

  // Last, since a scrape reads the rest.
  Metrics metrics = {};

  static constexpr int kMaxProbes = 10'000;
};

}  // namespace viterbi::service
