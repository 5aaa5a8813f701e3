#pragma once

#include <atomic>
#include <memory>

#include "server/jobs/memory_account.h"
#include "server/registry/registry.h"
#include "server/scheduler/gate.h"
#include "server/scheduler/memory_budget.h"
#include "server/scheduler/worker_pool.h"
#include "server/service/open_calls.h"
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
