#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>

#include "absl/status/statusor.h"
#include "viterbi/client/stream.h"

namespace viterbi::client {

// The bookkeeping of a stream, with no I/O: which message to write next, which replies make an
// Update, and what a new call must be sent in order to resume. Use from one thread at a time.
//
// It holds each chunk until that is answered and, if the stream is resumable, until the server's
// resume point has passed it.
class StreamLog {
 public:
  explicit StreamLog(v1::StreamConfig config);

  bool resumable() const { return config_.config().resumable(); }

  void Append(v1::Chunk chunk);

  bool HasUnwritten() const { return !config_written_ || written_ < entries_.size(); }
  // The next message for the current call, valid until the log changes. Requires HasUnwritten().
  const v1::StreamingDecodeRequest& TakeUnwritten();

  // Takes the current call's next reply. Gives an update once one is whole, unless the caller has
  // had it from an earlier call. Fails if the server repeats or skips a step.
  absl::StatusOr<std::optional<Update>> Accept(v1::StreamingDecodeResponse reply);

  // Starts over for a new call, from the last resume point. Requires resumable().
  void Rewind();

 private:
  struct Entry {
    v1::StreamingDecodeRequest request;
    int64_t first_step = 0;
    int64_t end_step = 0;
  };

  // Notes that the caller has had `update`, and drops the input that is no longer needed.
  void Answered(const Update& update);

  v1::StreamingDecodeRequest config_;
  bool config_written_ = false;
  // The size at which config_'s constraints are next cleared of spent ones.
  int prune_at_ = 0;

  std::deque<Entry> entries_;
  // How many of entries_ the current call has been sent and has replied to, and how many the caller
  // has had updates for. While a resumed call catches up, replied_ trails answered_.
  size_t written_ = 0;
  size_t replied_ = 0;
  size_t answered_ = 0;

  int64_t steps_appended_;
  // Unknown until the first settled step, since the caller may itself be resuming.
  std::optional<int64_t> steps_settled_;
  bool model_named_ = false;
  std::optional<Update> partial_;
};

}  // namespace viterbi::client
