#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <memory>
#include <mutex>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/input/reader.h"
#include "viterbi/client/stream.h"

namespace viterbi::cli {

// What has been sent to the server, in the order of the file. The blocks keep their `values` only
// if a plot needs them.

// Whole sequences in one call. Those with a fault were not sent.
struct BatchJob {
  std::vector<Block> sequences;
  std::future<absl::StatusOr<v1::BatchDecodeResponse>> reply;
};

// One chunk of a sequence that is streamed. An empty one was not sent, nor one with a fault, which
// is the last.
struct ChunkJob {
  Block block;
  std::shared_ptr<client::Stream> stream;
};

// The file has ended, or cannot be read further.
struct EndJob {
  absl::Status status;
  std::vector<std::string> notes;
};

using Job = std::variant<BatchJob, ChunkJob, EndJob>;

// Hands jobs from the thread that reads to the one that writes. Its bound is what limits the input
// in flight, and so the program's memory.
class JobQueue {
 public:
  void Push(Job job) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return jobs_.size() < kCapacity; });
    jobs_.push_back(std::move(job));
    changed_.notify_one();
  }

  Job Pop() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return !jobs_.empty(); });
    Job job = std::move(jobs_.front());
    jobs_.pop_front();
    changed_.notify_one();
    return job;
  }

 private:
  static constexpr size_t kCapacity = 3;

  // Guards `jobs_`.
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Job> jobs_;
};

}  // namespace viterbi::cli
