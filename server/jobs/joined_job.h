#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "server/engine/parallel/lane_batch.h"
#include "server/engine/sequence_decoder.h"
#include "server/jobs/batch_cursor.h"
#include "server/scheduler/work.h"

namespace viterbi::jobs {

// Decodes sequences that are laid end to end, with one decoder for each worker.
class JoinedJob {
 public:
  using Failures = std::map<int64_t, absl::Status>;

  struct Result {
    // Laid out like the input. A failed sequence's steps hold 0, and its score is NaN.
    std::vector<engine::StateId> states;
    std::vector<double> log_probabilities;
    // In steps of the joined input, in order.
    std::vector<engine::StepRange> missing;
    // By the sequence's index.
    Failures failures;
  };

  // `lengths` sum to the steps of `observations`. The sequences in `failed` are not decoded, and
  // keep their failure. Everything given must outlive the job.
  JoinedJob(std::shared_ptr<const engine::Model> model, engine::ObservationView observations,
            std::span<const int64_t> lengths, const Failures& failed, MemoryMeter& meter);
  ~JoinedJob();

  // Call once. Fails only if `work` is stopped or the result does not fit in memory.
  scheduler::Task<> Run(scheduler::Work& work);
  const Result& result() const { return result_; }

 private:
  scheduler::Task<> DecodeHand(const engine::LengthGroups& groups, BatchCursor& cursor, Result& own,
                               scheduler::Work& work);
  absl::Status Keep(int64_t index, const absl::Status& status,
                    const engine::SequenceResult& decoded, Result& own);
  absl::Status Take(size_t bytes);

  const std::shared_ptr<const engine::Model> model_;
  const engine::ObservationView observations_;
  const std::span<const int64_t> lengths_;
  const Failures& failed_;
  MemoryMeter& meter_;
  std::atomic<size_t> taken_bytes_ = 0;
  std::vector<int64_t> first_steps_;
  Result result_;
};

// What a failure holds in memory, with its message, reason and step, here and again in a reply.
inline size_t FailureBytes(const absl::Status& failure) {
  return 512 + 2 * failure.message().size();
}

}  // namespace viterbi::jobs
