#include "server/rpc/readings.h"

#include "server/scheduler/machine.h"

namespace viterbi::rpc {

std::vector<Metrics::Reading> TakeReadings(const Host& host, Listener& listener) {
  const registry::RegistryStats models = host.registry->stats();
  std::vector<Metrics::Reading> readings;
  const auto add = [&](const char* name, const char* help, auto value) {
    readings.push_back({name, help, static_cast<double>(value)});
  };
  add("viterbi_connections", "Connections that are open.", listener.Connections().size());
  add("viterbi_max_connections", "The value of --max-connections.", host.options.max_connections);
  add("viterbi_calls_in_flight", "Calls of all kinds that are open.", host.calls.size());
  add("viterbi_open_streams", "StreamingDecode calls that are open.", host.streams.inside());
  add("viterbi_max_streams", "The value of --max-streams.", host.streams.limit());
  add("viterbi_queued_calls", "Unary calls waiting for the workers or running on them.",
      host.decode_queue.inside());
  add("viterbi_max_queue", "The value of --max-queue.", host.decode_queue.limit());
  add("viterbi_workers", "The value of --workers.", host.workers.workers());
  add("viterbi_busy_workers", "Workers that are decoding.", host.workers.busy_workers());
  add("viterbi_memory_used_bytes", "Memory counted against the budget.", host.budget.used());
  add("viterbi_memory_limit_bytes", "The value of --max-memory.", host.budget.limit());
  add("viterbi_model_memory_bytes", "The models' part of the memory used.",
      host.model_memory.bytes());
  add("viterbi_models", "Model versions that are loaded.", models.loaded_models);
  add("viterbi_model_loads_total", "Models loaded from the store.", models.loads);
  add("viterbi_model_evictions_total", "Models unloaded to free memory.", models.evictions);
  add("viterbi_store_up", "1 if the store is reachable.", models.store_up);
  add("viterbi_draining", "1 once a shutdown has begun.", host.phase != Phase::kServing);
  add("process_resident_memory_bytes", "Resident memory.", scheduler::ResidentBytes());
  return readings;
}

}  // namespace viterbi::rpc
