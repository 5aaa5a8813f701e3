#pragma once

#include <grpcpp/alarm.h>

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>

#include "client/cpp/connection.h"
#include "client/cpp/stream_log.h"
#include "viterbi/client/stream.h"

namespace viterbi::client {

// Runs a Stream over one gRPC call after another. It has no thread: whichever caller has to wait
// polls the completion queue for all of them, so a round trip costs no thread switch.
class Stream::Driver {
 public:
  Driver(std::shared_ptr<const Connection> connection, v1::StreamConfig config, Deadline deadline);
  ~Driver();

  // As on Stream.
  absl::Status Send(v1::Chunk chunk);
  void Close();
  absl::StatusOr<std::optional<Update>> Receive();
  void Cancel();

 private:
  // An asynchronous operation; its address is its tag.
  struct Operation {
    bool pending = false;
    void* Begin() {
      pending = true;
      return this;
    }
  };

  struct Call {
    grpc::ClientContext context;
    std::unique_ptr<grpc::GenericClientAsyncReaderWriter> rpc;
    Deadline start_time = Deadline::clock::now();
    // Starting the call and closing its input count as writes.
    Operation write, read, finish;
    grpc::ByteBuffer reply;
    grpc::Status status;
    bool input_closed = false;
    bool write_failed = false;
    bool read_ended = false;
  };

  // All of these need mutex_.
  template <typename Predicate>
  void PollUntil(std::unique_lock<std::mutex>& lock, Predicate done);
  void Handle(Operation& operation, bool ok);
  void StartCall();
  void StartOperations();
  void AcceptReply();
  void ResumeOrFail();
  void End(absl::Status outcome);

  const std::shared_ptr<const Connection> connection_;
  const Deadline deadline_;
  grpc::CompletionQueue queue_;

  // Guards everything below.
  std::mutex mutex_;
  std::condition_variable changed_;
  bool polling_ = false;

  StreamLog log_;
  bool closed_ = false;
  // Null between a failure and the next try.
  std::unique_ptr<Call> call_;
  std::deque<Update> unread_;
  size_t unread_bytes_ = 0;
  // Whether the last update has come, after which a failing call no longer matters.
  bool complete_ = false;
  // Set once the stream is over.
  std::optional<absl::Status> outcome_;

  bool ever_connected_ = false;
  // Since the stream last made progress.
  int failures_ = 0;
  Deadline give_up_time_;
  grpc::Alarm retry_alarm_;
  Operation retry_;
};

}  // namespace viterbi::client
