#include "server/transport/grpc/server.h"

#include <grpc/grpc.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <sys/socket.h>

#include <algorithm>
#include <future>
#include <limits>
#include <optional>
#include <string>
#include <thread>
#include <utility>

#include "common/status_macros.h"
#include "server/scheduler/machine.h"
#include "server/service/errors.h"
#include "server/service/server_state.h"
#include "server/service/telemetry/gauges.h"
#include "server/service/telemetry/log.h"
#include "server/transport/grpc/listener.h"
#include "server/transport/grpc/process.h"
#include "server/transport/grpc/reactor.h"
#include "server/transport/grpc/sockets.h"
#include "server/transport/grpc/tls.h"
#include "server/transport/grpc/watchdog.h"

namespace viterbi::grpc_transport {
namespace {

using scheduler::Clock;
using std::chrono::milliseconds;
using std::chrono::seconds;

void FillDefaults(service::ServerOptions& options, bool loopback) {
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
  if (options.max_connections == 0) {
    options.max_connections = std::clamp<size_t>(options.max_memory_bytes >> 18, 256, 25'000);
  }
  // The store, the metrics and gRPC itself need files too.
  constexpr size_t kOwnFiles = 64;
  const size_t spare_files = std::max(RaiseFileLimit(), kOwnFiles + 1) - kOwnFiles;
  options.max_connections = std::min<size_t>(options.max_connections, spare_files);
  if (!options.drain_delay) options.drain_delay = loopback ? seconds(0) : seconds(5);
}

absl::Status CheckExposure(const service::ServerOptions& options, const service::Tokens& tokens) {
  if (!tokens.empty() && options.tls.certificate.empty()) {
    service::Log(service::LogLevel::kWarning,
                 "tokens cross the network in clear text without --tls-cert");
  }
  if (!tokens.empty() || !options.tls.client_ca.empty()) return absl::OkStatus();
  if (!options.allow_unauthenticated) {
    return absl::InvalidArgumentError(
        "refusing to listen on " + options.listen +
        " with no authentication: give --token-file or --admin-token-file (or VITERBI_TOKEN or "
        "VITERBI_ADMIN_TOKEN), or --tls-client-ca, or else --allow-unauthenticated");
  }
  service::Log(service::LogLevel::kWarning,
               "anyone who can reach the port may decode and change models");
  return absl::OkStatus();
}

void ConfigureTransport(const service::ServerOptions& options, grpc::ServerBuilder& builder) {
  // To gRPC the largest value, 24 days, means for ever.
  const int idle_ms =
      std::min<int64_t>(options.idle_timeout / milliseconds(1), std::numeric_limits<int>::max());
  // Calls check the size themselves, so that the refusal can name the flag.
  builder.SetMaxReceiveMessageSize(-1);
  // A compressed message is inflated in full before anything can check its size.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  const std::pair<const char*, int> arguments[] = {
      // Probing would widen every call's window to megabytes, which it could fill unread.
      {GRPC_ARG_HTTP2_BDP_PROBE, 0},
      {GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, kWindowBytes},
      {GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 1 << 20},
      // Notices a vanished peer within a minute, and lets clients ping every 5 s.
      {GRPC_ARG_KEEPALIVE_TIME_MS, 30'000},
      {GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPingTimeoutMs},
      {GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1},
      {GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0},
      {GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 4'000},
      {GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, 20'000},
      {GRPC_ARG_MAX_CONNECTION_IDLE_MS, idle_ms},
      {GRPC_ARG_ENABLE_PER_MESSAGE_COMPRESSION, 0},
      {GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0},
      {GRPC_ARG_ENABLE_CHANNELZ, 0},
      // Newer gRPC refuses headers between these two sizes at random.
      {GRPC_ARG_MAX_METADATA_SIZE, 8 << 10},
      {"grpc.absolute_max_metadata_size", 8 << 10},
  };
  for (const auto& [name, value] : arguments) builder.AddChannelArgument(name, value);
}

absl::Status OpenRegistry(service::ServerState& state) {
  registry::RegistryOptions options = state.options.registry;
  options.meter = &state.model_memory;
  options.preload_bytes = state.budget.limit() / 4;
  options.warn = [](const std::string& message) {
    service::Log(service::LogLevel::kWarning, message);
  };
  VITERBI_ASSIGN_OR_RETURN(state.registry, registry::Registry::Open(options));
  state.budget.set_reclaim([&registry = *state.registry](size_t bytes) {
    // Evicting in vain would only make the next callers wait for the store.
    return std::cmp_greater_equal(registry.stats().loaded_bytes, bytes) &&
           registry.Evict(bytes) >= bytes;
  });
  return absl::OkStatus();
}

absl::Status ServeMetrics(service::ServerState& state, Listener& listener) {
  if (state.options.metrics_listen.empty()) return absl::OkStatus();
  VITERBI_ASSIGN_OR_RETURN(
      service::ListenAddress address,
      service::ListenAddress::Parse("--metrics-listen", state.options.metrics_listen));
  const auto read = [&state, &listener] {
    return service::ReadGauges(state, listener.Connections().size());
  };
  VITERBI_ASSIGN_OR_RETURN(address.port, state.metrics.Serve(address, read));
  service::Log(service::LogLevel::kInfo, "metrics on " + address.ToString());
  return absl::OkStatus();
}

}  // namespace

struct Server::Parts {
  Parts(const service::ServerOptions& options, const service::Tokens& tokens,
        scheduler::MemoryBudget& budget)
      : listener(options.max_connections), state{options, tokens, budget} {}
  ~Parts() {
    listener.Stop();
    // The registry's own threads may take memory while it is being destroyed.
    state.budget.set_reclaim(nullptr);
  }

  // Ahead of the state, whose metrics read it.
  Listener listener;
  service::ServerState state;
  ReactorService service{state};
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor;
  std::unique_ptr<grpc::Server> server;
  std::optional<Watchdog> watchdog;
};

Server::Server(size_t max_memory_bytes) : budget_(max_memory_bytes) {}
Server::~Server() = default;

absl::StatusOr<std::unique_ptr<Server>> Server::Start(service::ServerOptions options) {
  VITERBI_ASSIGN_OR_RETURN(service::ListenAddress address,
                           service::ListenAddress::Parse("--listen", options.listen));
  FillDefaults(options, address.IsLoopback());
  ConfigureLibraries(options.max_memory_bytes, options.workers);
  std::optional<BatchScheduling> batch_scheduling(std::in_place);
  VITERBI_ASSIGN_OR_RETURN(const service::Tokens tokens,
                           service::Tokens::Load(options.decode_tokens, options.admin_tokens));
  if (!address.IsLoopback()) VITERBI_RETURN_IF_ERROR(CheckExposure(options, tokens));
  VITERBI_ASSIGN_OR_RETURN(const auto credentials, MakeCredentials(options.tls));

  std::unique_ptr<Server> server(new Server(options.max_memory_bytes));
  server->parts_ = std::make_unique<Parts>(options, tokens, server->budget_);
  Parts& parts = *server->parts_;
  service::ServerState& state = parts.state;
  VITERBI_RETURN_IF_ERROR(OpenRegistry(state));
  VITERBI_RETURN_IF_ERROR(parts.listener.Bind(address));
  VITERBI_RETURN_IF_ERROR(ServeMetrics(state, parts.listener));

  // Never undone: shutting gRPC down takes up to 10 s if any socket has lately been full.
  grpc_init();
  grpc::ServerBuilder builder;
  ConfigureTransport(options, builder);
  parts.acceptor = builder.experimental().AddExternalConnectionAcceptor(
      grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD, credentials);
  builder.RegisterCallbackGenericService(&parts.service);
  parts.server = builder.BuildAndStart();
  if (parts.server == nullptr) return absl::InternalError("gRPC did not start");
  parts.listener.Start([&acceptor = *parts.acceptor](int listening_socket, int connection) {
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters accepted;
    accepted.listener_fd = listening_socket;
    accepted.fd = connection;
    acceptor.HandleNewConnection(&accepted);
  });
  // The watchdog must not wait its turn.
  batch_scheduling.reset();
  parts.watchdog.emplace(state, parts.listener);
  service::Log(service::LogLevel::kInfo, "listening on " + address.ToString(),
               {{"workers", std::to_string(options.workers)},
                {"max_memory", jobs::FormatBytes(options.max_memory_bytes)},
                {"store", state.registry->store_description()}});
  return server;
}

void Server::ReloadTokens() { parts_->state.tokens.Reload(); }

void Server::AnnounceShutdown(const Pause& pause) {
  service::ServerState& state = parts_->state;
  state.phase = service::Phase::kLeaving;
  for (const auto& call : state.calls.Snapshot()) call->NoteShutdown();
  service::Log(service::LogLevel::kInfo, "shutting down: health is now NOT_SERVING");
  pause(state.options.drain_delay.value_or(seconds(0)));
}

bool Server::Drain(const Pause& pause) {
  service::ServerState& state = parts_->state;
  state.phase = service::Phase::kDraining;
  service::Log(service::LogLevel::kInfo, "draining",
               {{"calls", std::to_string(state.calls.size())}});
  const Clock::time_point grace_end = Clock::now() + state.options.drain_grace;
  bool waiting = true;
  while (waiting && Clock::now() < grace_end) {
    waiting = false;
    // A stream that is being fed may be about to end. A quiet one is a live feed, which will not.
    const Clock::time_point quiet = Clock::now() - seconds(1);
    for (const auto& call : state.calls.Snapshot()) {
      const service::OpenCall::Activity activity = call->activity();
      if (activity.movable || (activity.kind == service::CallKind::kStream &&
                               activity.no_message_since.value_or(quiet) < quiet)) {
        call->Interrupt(service::DrainingError());
      }
      waiting = waiting || activity.kind != service::CallKind::kProbe;
    }
    if (waiting && pause(milliseconds(10))) break;
  }
  for (const auto& call : state.calls.Snapshot()) call->Interrupt(service::DrainingError());
  parts_->listener.Stop();

  // Past its deadline, Shutdown drops the calls whose clients do not read. It still waits for every
  // handler, and nothing can interrupt one that is inside the store.
  std::packaged_task<void()> shut_down(
      [this] { parts_->server->Shutdown(std::chrono::system_clock::now() + milliseconds(500)); });
  const std::future<void> done = shut_down.get_future();
  std::thread(std::move(shut_down)).detach();
  // gRPC cannot take back a write to a full socket, such as that of a suspended client.
  if (done.wait_for(seconds(1)) != std::future_status::ready) {
    for (const int connection : parts_->listener.Connections()) shutdown(connection, SHUT_RDWR);
  }
  return done.wait_for(seconds(4)) == std::future_status::ready;
}

void Server::Stop() {
  parts_.reset();
  service::Log(budget_.used() == 0 ? service::LogLevel::kInfo : service::LogLevel::kError,
               "stopped", {{"leaked_bytes", std::to_string(budget_.used())}});
}

}  // namespace viterbi::grpc_transport
