#include "server/rpc/server.h"

#include <grpc/grpc.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <malloc.h>
#include <sched.h>

#include <algorithm>
#include <future>
#include <optional>
#include <string>
#include <thread>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "server/convert/status.h"
#include "server/engine/errors.h"
#include "server/rpc/errors.h"
#include "server/rpc/host.h"
#include "server/rpc/library_log.h"
#include "server/rpc/log.h"
#include "server/rpc/reactor.h"
#include "server/rpc/sockets.h"
#include "server/rpc/tls.h"
#include "server/rpc/watchdog.h"
#include "server/scheduler/machine.h"

namespace viterbi::rpc {
namespace {

using scheduler::Clock;
using std::chrono::milliseconds;
using std::chrono::seconds;

void FillDefaults(ServerOptions& options, bool loopback) {
  if (options.workers == 0) options.workers = scheduler::AvailableCpus();
  if (options.max_queue == 0) options.max_queue = 128 * options.workers;
  // The rest is for the program itself, the allocator's slack and the kernel's socket buffers.
  if (options.max_memory_bytes == 0) {
    options.max_memory_bytes = scheduler::AvailableMemoryBytes() / 4 * 3;
  }
  if (options.max_stream_bytes == 0) {
    options.max_stream_bytes = std::min(options.max_memory_bytes / 4, size_t{1} << 30);
  }
  if (!options.drain_delay) options.drain_delay = loopback ? seconds(0) : seconds(5);
}

absl::Status CheckExposure(const ServerOptions& options, const Tokens& tokens) {
  if (!tokens.empty() && options.tls.certificate.empty()) {
    Log(LogLevel::kWarning, "tokens cross the network in clear text without --tls-cert");
  }
  if (!tokens.empty() || !options.tls.client_ca.empty()) return absl::OkStatus();
  if (!options.allow_unauthenticated) {
    return absl::InvalidArgumentError(
        "refusing to listen on " + options.listen +
        " with no authentication: give --token-file or --admin-token-file (or VITERBI_TOKEN or "
        "VITERBI_ADMIN_TOKEN), or --tls-client-ca, or else --allow-unauthenticated");
  }
  Log(LogLevel::kWarning, "anyone who can reach the port may decode and change models");
  return absl::OkStatus();
}

void ConfigureLibraries(size_t max_memory_bytes) {
  // Debian builds Abseil with a deadlock detector that slows every lock in gRPC and can abort.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  CaptureLibraryLogs();

  // Faulting fresh pages in costs more than decoding them, so keep some that are freed, but little
  // beside the budget.
  const size_t kept_bytes = std::clamp<size_t>(max_memory_bytes / 64, 1 << 20, 64 << 20);
  mallopt(M_MMAP_THRESHOLD, static_cast<int>(kept_bytes / 2));
  mallopt(M_TRIM_THRESHOLD, static_cast<int>(kept_bytes));
}

// Threads started during its life do not preempt others when they wake, unless the operator chose
// a policy. Under load, calls are then handled in batches, with far fewer thread switches.
class BatchScheduling {
 public:
  BatchScheduling() { Change(SCHED_OTHER, SCHED_BATCH); }
  ~BatchScheduling() { Change(SCHED_BATCH, earlier_); }

 private:
  static void Change(int from, int to) {
    const sched_param no_priority{};
    if (sched_getscheduler(0) == from) sched_setscheduler(0, to, &no_priority);
  }

  const int earlier_ = sched_getscheduler(0);
};

void ConfigureTransport(grpc::ServerBuilder& builder) {
  // Calls check the size themselves, so that the refusal can name the flag.
  builder.SetMaxReceiveMessageSize(-1);
  // A compressed message is inflated in full before anything can check its size.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  const std::pair<const char*, int> arguments[] = {
      // Otherwise a second server would silently take half of the connections.
      {GRPC_ARG_ALLOW_REUSEPORT, 0},
      // Probing would widen every call's window to megabytes, which it could fill unread.
      {GRPC_ARG_HTTP2_BDP_PROBE, 0},
      {GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, kWindowBytes},
      {GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 1 << 20},
      // Notices a vanished peer within a minute, and lets clients ping every 5 s.
      {GRPC_ARG_KEEPALIVE_TIME_MS, 30'000},
      {GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 30'000},
      {GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1},
      {GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0},
      {GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 4'000},
      {GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, 20'000},
      // The filters that this drops, for sizes and compression, have nothing to do here.
      {GRPC_ARG_MINIMAL_STACK, 1},
#ifdef GRPC_ARG_ENABLE_DEADLINE_CHECKS  // Later releases always check.
      {GRPC_ARG_ENABLE_DEADLINE_CHECKS, 1},
#endif
      {GRPC_ARG_ENABLE_CHANNELZ, 0},
  };
  for (const auto& [name, value] : arguments) builder.AddChannelArgument(name, value);
}

absl::Status OpenRegistry(Host& host) {
  registry::RegistryOptions options = host.options.registry;
  options.meter = &host.model_memory;
  options.preload_bytes = host.budget.limit() / 4;
  options.warn = [](const std::string& message) { Log(LogLevel::kWarning, message); };
  VITERBI_ASSIGN_OR_RETURN(host.registry, registry::Registry::Open(options));
  host.budget.set_reclaim([&registry = *host.registry](size_t bytes) {
    // Evicting in vain would only make the next callers wait for the store.
    if (std::cmp_greater_equal(registry.stats().loaded_bytes, bytes)) registry.Evict(bytes);
  });
  return absl::OkStatus();
}

std::vector<Metrics::Reading> TakeReadings(const Host& host) {
  const registry::RegistryStats models = host.registry->stats();
  std::vector<Metrics::Reading> readings;
  const auto add = [&](const char* name, const char* help, auto value) {
    readings.push_back({name, help, static_cast<double>(value)});
  };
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

absl::Status ServeMetrics(Host& host) {
  if (host.options.metrics_listen.empty()) return absl::OkStatus();
  VITERBI_ASSIGN_OR_RETURN(ListenAddress address,
                           ListenAddress::Parse("--metrics-listen", host.options.metrics_listen));
  VITERBI_ASSIGN_OR_RETURN(address.port,
                           host.metrics.Serve(address, [&host] { return TakeReadings(host); }));
  Log(LogLevel::kInfo, "metrics on " + address.ToString());
  return absl::OkStatus();
}

}  // namespace

struct Server::Parts {
  Parts(const ServerOptions& options, const Tokens& tokens, scheduler::MemoryBudget& budget,
        std::shared_ptr<grpc::ServerCredentials> credentials)
      : host{options, tokens, budget}, credentials(std::move(credentials)) {}
  // The registry's own threads may take memory while it is being destroyed.
  ~Parts() { host.budget.set_reclaim(nullptr); }

  Host host;
  std::shared_ptr<grpc::ServerCredentials> credentials;
  ReactorService service{host};
  std::unique_ptr<grpc::Server> server;
  std::optional<Watchdog> watchdog;
};

Server::Server(size_t max_memory_bytes) : budget_(max_memory_bytes) {}
Server::~Server() = default;

absl::StatusOr<std::unique_ptr<Server>> Server::Start(ServerOptions options) {
  VITERBI_ASSIGN_OR_RETURN(ListenAddress address, ListenAddress::Parse("--listen", options.listen));
  FillDefaults(options, address.IsLoopback());
  ConfigureLibraries(options.max_memory_bytes);
  std::optional<BatchScheduling> batch_scheduling(std::in_place);
  VITERBI_ASSIGN_OR_RETURN(const Tokens tokens,
                           Tokens::Load(options.decode_tokens, options.admin_tokens));
  if (!address.IsLoopback()) VITERBI_RETURN_IF_ERROR(CheckExposure(options, tokens));
  VITERBI_ASSIGN_OR_RETURN(const auto credentials, MakeCredentials(options.tls));

  std::unique_ptr<Server> server(new Server(options.max_memory_bytes));
  server->parts_ = std::make_unique<Parts>(options, tokens, server->budget_, credentials);
  Parts& parts = *server->parts_;
  Host& host = parts.host;
  VITERBI_RETURN_IF_ERROR(OpenRegistry(host));
  VITERBI_RETURN_IF_ERROR(ServeMetrics(host));

  // Never undone: shutting gRPC down takes up to 10 s if any socket has lately been full.
  grpc_init();
  grpc::ServerBuilder builder;
  ConfigureTransport(builder);
  builder.AddListeningPort(options.listen, parts.credentials, &address.port);
  builder.RegisterCallbackGenericService(&parts.service);
  parts.server = builder.BuildAndStart();
  if (parts.server == nullptr) {
    return absl::UnavailableError("--listen: cannot listen on " + options.listen +
                                  "; is the port in use, or the address another machine's?");
  }
  server->port_ = address.port;
  // The watchdog must not wait its turn.
  batch_scheduling.reset();
  parts.watchdog.emplace(host);
  Log(LogLevel::kInfo, "listening on " + address.ToString(),
      {{"workers", std::to_string(options.workers)},
       {"max_memory", jobs::FormatBytes(options.max_memory_bytes)},
       {"store", host.registry->store_description()}});
  return server;
}

void Server::AnnounceShutdown(const Pause& pause) {
  Host& host = parts_->host;
  host.phase = Phase::kLeaving;
  for (const auto& call : host.calls.Snapshot()) call->NoteShutdown();
  Log(LogLevel::kInfo, "shutting down: health is now NOT_SERVING");
  pause(host.options.drain_delay.value_or(seconds(0)));
}

bool Server::Drain(const Pause& pause) {
  Host& host = parts_->host;
  host.phase = Phase::kDraining;
  Log(LogLevel::kInfo, "draining", {{"calls", std::to_string(host.calls.size())}});
  const Clock::time_point grace_end = Clock::now() + host.options.drain_grace;
  bool waiting = true;
  while (waiting && Clock::now() < grace_end) {
    waiting = false;
    // A stream that is being fed may be about to end. A quiet one is a live feed, which will not.
    const Clock::time_point quiet = Clock::now() - seconds(1);
    for (const auto& call : host.calls.Snapshot()) {
      const OpenCall::Activity activity = call->activity();
      if (activity.movable || (activity.kind == CallKind::kStream &&
                               activity.no_message_since.value_or(quiet) < quiet)) {
        call->Interrupt(DrainingError());
      }
      waiting = waiting || activity.kind != CallKind::kProbe;
    }
    if (waiting && pause(milliseconds(10))) break;
  }
  for (const auto& call : host.calls.Snapshot()) call->Interrupt(DrainingError());

  // Past its deadline, Shutdown drops the calls whose clients do not read. It still waits for every
  // handler, and nothing can interrupt one that is inside the store.
  std::packaged_task<void()> shut_down(
      [this] { parts_->server->Shutdown(std::chrono::system_clock::now() + milliseconds(500)); });
  const std::future<void> done = shut_down.get_future();
  std::thread(std::move(shut_down)).detach();
  // gRPC cannot take back a write to a full socket, such as that of a suspended client.
  if (done.wait_for(seconds(1)) != std::future_status::ready) CutConnections(port_);
  return done.wait_for(seconds(4)) == std::future_status::ready;
}

void Server::Stop() {
  parts_.reset();
  Log(budget_.used() == 0 ? LogLevel::kInfo : LogLevel::kError, "stopped",
      {{"leaked_bytes", std::to_string(budget_.used())}});
}

}  // namespace viterbi::rpc
