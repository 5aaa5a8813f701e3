#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "client/cli/decode/jobs.h"
#include "client/cli/output/writer.h"

namespace viterbi::cli {

struct Totals {
  // Read by the progress bar's thread.
  std::atomic<int64_t> steps = 0;
  int64_t sequences = 0;
  int64_t failed_sequences = 0;
  int64_t forced_steps = 0;
  double log_probability = 0;
  std::vector<std::string> notes;
};

// Waits for the answer to each job in turn, lines it up with the input and writes it.
class Receiver {
 public:
  // The arguments must outlive the receiver.
  Receiver(const WriterSetup& setup, const std::vector<std::unique_ptr<Writer>>& writers,
           Totals& totals);

  // Takes jobs up to the EndJob. Where a file has many sequences, one that fails is reported on
  // stderr and the rest go on; any other failure is returned.
  absl::Status Run(JobQueue& jobs);
  // The first of the failures that Run went on from.
  const absl::Status& first_failure() const { return first_failure_; }

 private:
  absl::Status Take(BatchJob& job);
  absl::Status TakeJoined(const BatchJob& job, const v1::JoinedResults& results);
  absl::Status TakeResult(const Block& sequence, const v1::DecodeResult& result);
  absl::Status Take(ChunkJob& job);
  absl::Status TakeUpdate(client::Stream& stream);

  absl::Status Begin(const Block& block);
  void Write(const Stretch& stretch);
  // `block` starts at `first_step`, and tells the line if the step at fault is in it.
  absl::Status Fail(const absl::Status& status, const Block& block, int64_t first_step);
  absl::StatusOr<std::vector<int32_t>> StatesOf(const v1::Path& path) const;

  const WriterSetup& setup_;
  const std::vector<std::unique_ptr<Writer>>& writers_;
  Totals& totals_;
  absl::Status first_failure_;

  // A stream's steps that are not settled yet.
  struct Backlog {
    int64_t first_step = 0;
    int64_t end_step = 0;
    std::vector<std::string> carried;
    std::vector<double> observations;
    std::vector<double> filtered;
    std::vector<StepRange> missing;
  };
  Backlog backlog_;
  std::shared_ptr<client::Stream> stream_;
  // Whether a sequence has begun and has neither ended nor failed.
  bool open_ = false;
};

}  // namespace viterbi::cli
