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
#include "server/service/telemetry/log.h"
#include "server/transport/grpc/listener.h"
#include "server/transport/grpc/process.h"
#include "server/transport/grpc/reactor.h"
#include "server/transport/grpc/tls.h"
#include "server/transport/grpc/upload_guard.h"

namespace viterbi::grpc_transport {
namespace {

using service::Log;
using service::LogLevel;
using std::chrono::milliseconds;
using std::chrono::seconds;

void FillDefaults(service::ServerOptions& options, bool loopback) {
  service::FillDefaults(options);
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

// Runs on a thread of its own, for what no call can do for itself.
void Watch(const std::stop_token& stop, service::Service& service, UploadGuard uploads) {
  // Loopback brings in about 15 MB in a tick.
  constexpr auto kTick = milliseconds(10);
  constexpr int kTicksPerIdleCheck = 25;
  for (int64_t tick = 1; !stop.stop_requested(); ++tick) {
    std::this_thread::sleep_for(kTick);
    if (tick % kTicksPerIdleCheck == 0) service.EndIdleCalls();
    uploads.Check();
  }
}

}  // namespace

struct Server::Parts {
  explicit Parts(const service::ServerOptions& options)
      : certificates(options.tls), listener(options.max_connections) {}
  ~Parts() { listener.Stop(); }

  Certificates certificates;
  // Ahead of the service, whose metrics read it.
  Listener listener;
  std::unique_ptr<service::Service> service;
  std::unique_ptr<ReactorService> reactors;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor;
  std::unique_ptr<grpc::Server> server;
  std::jthread watchdog;
};

Server::Server(const service::ServerOptions& options) : parts_(std::make_unique<Parts>(options)) {}
Server::~Server() = default;

absl::StatusOr<std::unique_ptr<Server>> Server::Start(service::ServerOptions options) {
  VITERBI_ASSIGN_OR_RETURN(auto address, service::ListenAddress::Parse("--listen", options.listen));
  FillDefaults(options, address.IsLoopback());
  ConfigureLibraries(options.max_memory_bytes);
  std::optional<BatchScheduling> batch_scheduling(std::in_place);
  VITERBI_ASSIGN_OR_RETURN(const auto tokens,
                           service::Tokens::Load(options.decode_tokens, options.admin_tokens));
  if (!address.IsLoopback()) VITERBI_RETURN_IF_ERROR(CheckExposure(options, tokens));

  std::unique_ptr<Server> server(new Server(options));
  Parts& parts = *server->parts_;
  // Never undone: shutting gRPC down takes up to 10 s if any socket has lately been full.
  grpc_init();
  VITERBI_ASSIGN_OR_RETURN(const auto credentials, parts.certificates.Load());
  VITERBI_ASSIGN_OR_RETURN(parts.service, service::Service::Open(options, tokens));
  service::ServerState& state = parts.service->state();
  VITERBI_RETURN_IF_ERROR(parts.listener.Bind(address));
  VITERBI_RETURN_IF_ERROR(
      parts.service->ServeMetrics([&parts] { return parts.listener.Connections().size(); }));

  parts.reactors = std::make_unique<ReactorService>(state);
  grpc::ServerBuilder builder;
  ConfigureTransport(options, builder);
  parts.acceptor = builder.experimental().AddExternalConnectionAcceptor(
      grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD, credentials);
  builder.RegisterCallbackGenericService(parts.reactors.get());
  parts.server = builder.BuildAndStart();
  if (parts.server == nullptr) return absl::InternalError("gRPC did not start");
  parts.listener.Start([&acceptor = *parts.acceptor](int listening_socket, int connection) {
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters accepted;
    accepted.listener_fd = listening_socket;
    accepted.fd = connection;
    acceptor.HandleNewConnection(&accepted);
  });
  // Unlike the other threads, the watchdog must run as soon as it wakes.
  batch_scheduling.reset();
  parts.watchdog =
      std::jthread(Watch, std::ref(*parts.service), UploadGuard(state, parts.listener));
  Log(LogLevel::kInfo, "listening on " + address.ToString(),
      {{"workers", std::to_string(options.workers)},
       {"max_memory", jobs::FormatBytes(options.max_memory_bytes)},
       {"store", state.registry->store_description()}});
  return server;
}

void Server::ReloadSecrets() {
  parts_->service->state().tokens.Reload();
  parts_->certificates.Reload();
}

void Server::AnnounceShutdown(const Pause& pause) {
  parts_->service->AnnounceShutdown();
  pause(parts_->service->state().options.drain_delay.value_or(seconds(0)));
}

bool Server::Drain(const Pause& pause) {
  parts_->service->Drain(pause);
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
  parts_->watchdog = {};
  parts_->server.reset();
  const size_t leaked = parts_->service->Close();
  Log(leaked == 0 ? LogLevel::kInfo : LogLevel::kError, "stopped",
      {{"leaked_bytes", std::to_string(leaked)}});
}

}  // namespace viterbi::grpc_transport
