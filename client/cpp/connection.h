#pragma once

#include <grpcpp/generic/generic_stub.h>

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "google/protobuf/message_lite.h"
#include "viterbi/client/options.h"

namespace viterbi::client {

inline constexpr char kDecodeMethod[] = "/viterbi.v1.DecodeService/Decode";
inline constexpr char kBatchDecodeMethod[] = "/viterbi.v1.DecodeService/BatchDecode";
inline constexpr char kStreamingDecodeMethod[] = "/viterbi.v1.DecodeService/StreamingDecode";

// The reason of a failure that the server did not report itself.
inline constexpr char kUnreachable[] = "UNREACHABLE";

inline constexpr std::chrono::seconds kConnectTimeout{10};

// gRPC takes its deadlines on this clock.
using Deadline = std::chrono::system_clock::time_point;

// Deadline::max() if there is no timeout.
Deadline DeadlineAfter(std::optional<std::chrono::milliseconds> timeout);

// One gRPC channel, with its own TCP connections. Safe to use from many threads.
class Connection {
 public:
  static absl::StatusOr<std::shared_ptr<const Connection>> Open(const ClientOptions& options);
  Connection(ClientOptions options, bool tls, std::string authorization,
             std::shared_ptr<grpc::Channel> channel);

  const ClientOptions& options() const { return options_; }
  grpc::GenericStub& stub() const { return stub_; }

  // Gives a call its token and deadline.
  void Prepare(grpc::ClientContext& context, Deadline deadline) const;

  // A call's status with the server's details, or with advice where the server gave none.
  absl::Status Explain(const grpc::Status& status) const;

  // When to try again after `failures` in a row.
  static Deadline RetryTime(int failures);
  // Makes a channel that is waiting to reconnect try now.
  void ReconnectNow() const;

 private:
  const ClientOptions options_;
  const bool tls_;
  const std::string authorization_;
  const std::shared_ptr<grpc::Channel> channel_;
  mutable grpc::GenericStub stub_;
};

// Fails on a message past Protocol Buffers' 2 GiB.
absl::Status Serialize(const google::protobuf::MessageLite& message, grpc::ByteBuffer& bytes);
// Empties `bytes`.
absl::Status Parse(grpc::ByteBuffer& bytes, google::protobuf::MessageLite& message);

// Shuts `queue` down and waits for its outstanding operations.
void Drain(grpc::CompletionQueue& queue);

}  // namespace viterbi::client
