#include "server/service/service.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "server/scheduler/machine.h"
#include "server/service/call.h"
#include "server/service/errors.h"
#include "server/service/telemetry/log.h"

namespace viterbi::service {
namespace {

using scheduler::Clock;

absl::Status OpenRegistry(ServerState& state) {
  registry::RegistryOptions options = state.options.registry;
  options.meter = options.limits.sums_meter = &state.model_memory;
  options.preload_bytes = state.budget.limit() / 4;
  options.warn = [](const std::string& message) { Log(LogLevel::kWarning, message); };
  VITERBI_ASSIGN_OR_RETURN(state.registry, registry::Registry::Open(options));
  state.budget.set_reclaim([&state](size_t bytes) {
    // Evict nothing unless it can be enough: each evicted model must be loaded again.
    return state.model_memory.bytes() >= bytes && state.registry->Evict(bytes) >= bytes;
  });
  return absl::OkStatus();
}

std::vector<Metrics::Gauge> ReadGauges(const ServerState& state, size_t connections) {
  const registry::RegistryStats models = state.registry->stats();
  std::vector<Metrics::Gauge> gauges;
  const auto add = [&](const char* name, const char* help, auto value) {
    gauges.push_back({name, help, static_cast<double>(value)});
  };
  add("viterbi_connections", "Connections that are open.", connections);
  add("viterbi_max_connections", "The value of --max-connections.", state.options.max_connections);
  add("viterbi_calls_in_flight", "Calls of all kinds that are open.", state.calls.size());
  add("viterbi_open_streams", "StreamingDecode calls that are open.", state.streams.inside());
  add("viterbi_max_streams", "The value of --max-streams.", state.streams.limit());
  add("viterbi_queued_calls", "Unary calls waiting for the workers or running on them.",
      state.decode_queue.inside());
  add("viterbi_max_queue", "The value of --max-queue.", state.decode_queue.limit());
  add("viterbi_workers", "The value of --workers.", state.workers.workers());
  add("viterbi_busy_workers", "Workers that are decoding.", state.workers.busy_workers());
  add("viterbi_memory_used_bytes", "Memory counted against the budget.", state.budget.used());
  add("viterbi_memory_limit_bytes", "The value of --max-memory.", state.budget.limit());
  add("viterbi_model_memory_bytes", "The models' part of the memory used.",
      state.model_memory.bytes());
  add("viterbi_models", "Model versions that are loaded.", models.loaded_models);
  add("viterbi_model_loads_total", "Models loaded from the store.", models.loads);
  add("viterbi_model_evictions_total", "Models unloaded to free memory.", models.evictions);
  add("viterbi_store_up", "1 if the store is reachable.", models.store_up);
  add("viterbi_draining", "1 once a shutdown has begun.", state.phase != Phase::kServing);
  add("process_resident_memory_bytes", "Resident memory.", scheduler::ResidentBytes());
  return gauges;
}

}  // namespace

void FillDefaults(ServerOptions& options) {
  if (options.workers == 0) options.workers = scheduler::AvailableCpus();
  if (options.max_queue == 0) options.max_queue = 128 * options.workers;
  // The rest is for the program itself, the allocator's slack and the kernel's socket buffers.
  if (options.max_memory_bytes == 0) {
    options.max_memory_bytes = scheduler::AvailableMemoryBytes() / 4 * 3;
  }
  if (options.max_stream_bytes == 0) {
    options.max_stream_bytes = std::min(options.max_memory_bytes / 4, size_t{1} << 30);
  }
  // A larger message could never be parsed, and clients size theirs by this limit.
  options.max_message_bytes = std::min(options.max_message_bytes, options.max_memory_bytes / 3);
}

absl::StatusOr<std::unique_ptr<Service>> Service::Open(ServerOptions options,
                                                       const Tokens& tokens) {
  FillDefaults(options);
  std::unique_ptr<Service> service(new Service(options.max_memory_bytes));
  // NOLINTNEXTLINE(modernize-make-unique): Clang 14 cannot make an aggregate that way.
  service->state_.reset(new ServerState{options, tokens, service->budget_});
  VITERBI_RETURN_IF_ERROR(OpenRegistry(*service->state_));
  return service;
}

absl::Status Service::ServeMetrics(std::function<size_t()> count_connections) {
  const std::string& flag = state_->options.metrics_listen;
  if (flag.empty()) return absl::OkStatus();
  VITERBI_ASSIGN_OR_RETURN(ListenAddress address, ListenAddress::Parse("--metrics-listen", flag));
  const auto read = [&state = *state_, count = std::move(count_connections)] {
    return ReadGauges(state, count());
  };
  VITERBI_ASSIGN_OR_RETURN(address.port, state_->metrics.Serve(address, read));
  Log(LogLevel::kInfo, "metrics on " + address.ToString());
  return absl::OkStatus();
}

void Service::EndIdleCalls() {
  const ServerOptions::Duration timeout = state_->options.idle_timeout;
  const Clock::time_point cutoff = Clock::now() - timeout;
  const auto error = [timeout](const char* what) {
    return LimitError(
        absl::StrCat("the client ", what, " for ", absl::FormatDuration(absl::FromChrono(timeout)),
                     " (--idle-timeout)"),
        "IDLE_TIMEOUT");
  };
  for (const std::shared_ptr<Call>& call : state_->calls.Snapshot()) {
    const Call::Activity activity = call->activity();
    if (activity.reply_unread_since.value_or(cutoff) < cutoff) {
      call->Abort(error("left a reply unread"));
    } else if (activity.no_message_since.value_or(cutoff) < cutoff) {
      call->Interrupt(error("sent no message"));
    }
  }
}

void Service::AnnounceShutdown() {
  state_->phase = Phase::kLeaving;
  for (const auto& call : state_->calls.Snapshot()) call->NoteShutdown();
  Log(LogLevel::kInfo, "shutting down: health is now NOT_SERVING");
}

void Service::Drain(const Pause& pause) {
  state_->phase = Phase::kDraining;
  Log(LogLevel::kInfo, "draining", {{"calls", std::to_string(state_->calls.size())}});
  const Clock::time_point grace_end = Clock::now() + state_->options.drain_grace;
  bool waiting = true;
  while (waiting && Clock::now() < grace_end) {
    waiting = false;
    // A stream that is being fed may be about to end. A quiet one is a live feed, which will not.
    const Clock::time_point quiet = Clock::now() - std::chrono::seconds(1);
    for (const auto& call : state_->calls.Snapshot()) {
      const Call::Activity activity = call->activity();
      if (activity.movable || (activity.kind == CallKind::kStream &&
                               activity.no_message_since.value_or(quiet) < quiet)) {
        call->Interrupt(DrainingError());
      }
      waiting = waiting || activity.kind != CallKind::kProbe;
    }
    if (waiting && pause(std::chrono::milliseconds(10))) break;
  }
  for (const auto& call : state_->calls.Snapshot()) call->Interrupt(DrainingError());
}

size_t Service::Close() {
  // The registry's own threads may take memory while it is being destroyed.
  budget_.set_reclaim(nullptr);
  state_.reset();
  return budget_.used();
}

}  // namespace viterbi::service
