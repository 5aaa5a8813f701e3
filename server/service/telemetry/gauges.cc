#include "server/service/telemetry/gauges.h"

#include "server/scheduler/machine.h"

namespace viterbi::service {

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

}  // namespace viterbi::service
