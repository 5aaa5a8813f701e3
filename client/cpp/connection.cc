#include "client/cpp/connection.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/security/credentials.h>

#include <algorithm>
#include <limits>
#include <random>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/credentials.h"
#include "viterbi/client/errors.h"

namespace viterbi::client {
namespace {

using Traits = grpc::SerializationTraits<google::protobuf::MessageLite>;
using std::chrono::milliseconds;

constexpr int kFirstBackoffMs = 50;
constexpr int kLongestBackoffMs = 1000;

grpc::ChannelArguments ChannelArguments(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetLoadBalancingPolicyName("round_robin");
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Lower-case http_proxy would otherwise capture 127.0.0.1, and with it a clear-text token.
  if (IsLoopback(address)) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // Finds a dead server during a quiet stream. The server allows pings at this rate.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 2 * kFirstBackoffMs);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, kLongestBackoffMs);
  // Despite its name, this is the time that one connection attempt gets.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, milliseconds(kConnectTimeout).count());
  return arguments;
}

std::optional<v1::Error> ServersError(const grpc::Status& status) {
  v1::StatusDetails details;
  if (!details.ParseFromString(status.error_details())) return std::nullopt;
  for (const google::protobuf::Any& detail : details.details()) {
    if (v1::Error error; detail.UnpackTo(&error)) return error;
  }
  return std::nullopt;
}

// The codes that gRPC gives when a connection fails, or a proxy resets a call.
bool IsTransportFailure(grpc::StatusCode code) {
  return code == grpc::UNAVAILABLE || code == grpc::CANCELLED || code == grpc::UNKNOWN ||
         code == grpc::INTERNAL;
}

const char* Advice(const std::string& cause, bool tls) {
  if (absl::StrContains(cause, "refused") || absl::StrContains(cause, "No such file")) {
    return "start viterbi-server, or check the address (--server)";
  }
  if (absl::StrContains(cause, "DNS")) return "check the address (--server)";
  return tls ? "check that it is running with TLS, that its certificate names this host and is "
               "trusted (--tls-ca), and whether it wants yours (--tls-cert)"
             : "check that it is running, and whether it wants TLS (--tls)";
}

}  // namespace

Deadline DeadlineAfter(std::optional<milliseconds> timeout) {
  const Deadline now = Deadline::clock::now();
  if (!timeout || *timeout >= std::chrono::floor<milliseconds>(Deadline::max() - now)) {
    return Deadline::max();
  }
  return now + *timeout;
}

absl::StatusOr<std::shared_ptr<const Connection>> Connection::Open(const ClientOptions& options) {
  if (options.address.empty() || absl::StartsWith(options.address, "http://") ||
      absl::StartsWith(options.address, "https://")) {
    return absl::InvalidArgumentError(absl::StrCat("the server's address is \"", options.address,
                                                   "\"; give HOST:PORT, with no scheme"));
  }
  absl::StatusOr<Credentials> credentials = ReadCredentials(options);
  if (!credentials.ok()) return credentials.status();
  const auto security = credentials->tls
                            ? grpc::SslCredentials({.pem_root_certs = credentials->ca_pem,
                                                    .pem_private_key = credentials->key_pem,
                                                    .pem_cert_chain = credentials->cert_pem})
                            : grpc::InsecureChannelCredentials();
  return std::make_shared<const Connection>(
      options, credentials->tls, std::move(credentials->authorization),
      grpc::CreateCustomChannel(options.address, security, ChannelArguments(options.address)));
}

Connection::Connection(ClientOptions options, bool tls, std::string authorization,
                       std::shared_ptr<grpc::Channel> channel)
    : options_(std::move(options)),
      tls_(tls),
      authorization_(std::move(authorization)),
      channel_(std::move(channel)),
      stub_(channel_) {}

void Connection::Prepare(grpc::ClientContext& context, Deadline deadline) const {
  if (!authorization_.empty()) context.AddMetadata("authorization", authorization_);
  context.set_deadline(deadline);
}

absl::Status Connection::Explain(const grpc::Status& status) const {
  if (status.ok()) return absl::OkStatus();
  const std::optional<v1::Error> reported = ServersError(status);
  v1::Error error = reported.value_or(v1::Error());
  const std::string cause = status.error_message();
  error.set_code(status.error_code());
  error.set_message(cause);
  if (reported) return StatusOf(error);

  if (IsTransportFailure(status.error_code())) {
    error.set_reason(kUnreachable);
    error.set_retryable(true);
    error.set_message(absl::StrCat("no server answers at ", options_.address, ": ",
                                   Advice(cause, tls_), ". gRPC says: ", cause));
  } else if (status.error_code() == grpc::DEADLINE_EXCEEDED) {
    error.set_message(absl::StrCat("no answer came from ", options_.address, " in time"));
  } else if (absl::EndsWith(cause, "(--idle-timeout)")) {
    // Cutting off a client that does not read leaves the server no way to send details.
    error.set_reason("IDLE_TIMEOUT");
  } else if (absl::StrContains(cause, "larger than max")) {
    error.set_message(absl::StrCat("the request exceeds the server's --max-message-size; send it ",
                                   "in smaller batches or as a stream. gRPC says: ", cause));
  } else if (status.error_code() == grpc::UNIMPLEMENTED) {
    error.set_message(absl::StrCat("the server at ", options_.address,
                                   " does not know this call; is it a viterbi-server? ", cause));
  }
  return StatusOf(error);
}

Deadline Connection::RetryTime(int failures) {
  // Jitter keeps the clients of a restarted server from returning all at once.
  thread_local std::minstd_rand random(std::random_device{}());
  const int mean = std::min(kFirstBackoffMs << std::clamp(failures - 1, 0, 8), kLongestBackoffMs);
  std::uniform_int_distribution<int> delay(mean * 3 / 4, mean * 5 / 4);
  return DeadlineAfter(milliseconds(delay(random)));
}

void Connection::ReconnectNow() const {
  grpc::experimental::ChannelResetConnectionBackoff(channel_.get());
}

absl::Status Serialize(const google::protobuf::MessageLite& message, grpc::ByteBuffer& bytes) {
  bool owned = false;
  bytes.Clear();
  if (message.ByteSizeLong() <= std::numeric_limits<int>::max() &&
      Traits::Serialize(message, &bytes, &owned).ok()) {
    return absl::OkStatus();
  }
  return absl::ResourceExhaustedError(
      "the request exceeds Protocol Buffers' 2 GiB; send it as a stream of smaller chunks");
}

absl::Status Parse(grpc::ByteBuffer& bytes, google::protobuf::MessageLite& message) {
  if (Traits::Deserialize(&bytes, &message).ok()) return absl::OkStatus();
  return absl::InternalError(absl::StrCat("the server's reply is no ", message.GetTypeName()));
}

void Drain(grpc::CompletionQueue& queue) {
  queue.Shutdown();
  void* tag = nullptr;
  bool ok = false;
  while (queue.Next(&tag, &ok)) {
  }
}

}  // namespace viterbi::client
