#pragma once

#include <memory>
#include <optional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "viterbi/v1/decode_service.pb.h"

namespace viterbi::client {

// All the replies to one chunk, joined. The last update, after Close, has `log_probability`.
using Update = v1::StreamingDecodeResponse;

// One sequence, decoded as it arrives. Each Send yields exactly one Update, and Close one more.
//
// One thread may call Send and Close while another calls Receive; any may call Cancel. A single
// thread can alternate Send and Receive. Send blocks once 8 MiB of updates wait unread.
//
// With `resumable` in its config, the stream keeps the input that the server may need again, and
// after a retryable failure reconnects and resumes by itself. The caller sees each step once.
class Stream {
 public:
  class Driver;
  // Use Client::OpenStream.
  explicit Stream(std::unique_ptr<Driver> driver);
  Stream(Stream&&) noexcept;
  Stream& operator=(Stream&&) noexcept;
  // Cancels the stream if it is still open. No other thread may be using it.
  ~Stream();

  // Blocks until gRPC has taken the chunk. Fails with the stream's error once it has one; the
  // updates from before the failure can still be received.
  absl::Status Send(v1::Chunk chunk);
  absl::Status Send(v1::Observations observations);

  // Ends the input. Any failure comes from Receive.
  void Close();

  // Blocks for the next update. Gives nullopt after the last one, or the error that ended the
  // stream.
  absl::StatusOr<std::optional<Update>> Receive();

  // Stops the server's work, and makes blocked and later calls fail with CANCELLED.
  void Cancel();

 private:
  std::unique_ptr<Driver> driver_;
};

}  // namespace viterbi::client
