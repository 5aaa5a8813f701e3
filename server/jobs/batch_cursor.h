#pragma once

#include <atomic>
#include <cstdint>

#include "server/scheduler/worker_pool.h"

namespace viterbi::jobs {

// Guided self-scheduling: each worker of a batch takes the next few sequences when it runs out, and
// fewer towards the end, so that all finish together whatever the lengths.
class BatchCursor {
 public:
  // One worker's sequences: those in [next, end) are still to do.
  struct Hand {
    int64_t next = 0;
    int64_t end = 0;
  };

  // `nanos` is the whole batch's (engine::EstimateNanos).
  BatchCursor(int64_t sequences, double nanos, const scheduler::WorkerPool& pool);

  // How many workers the batch is worth.
  int hands() const { return hands_; }
  // The index of the next sequence for `hand`, or -1 if none is left. Thread-safe.
  int64_t Next(Hand& hand);
  // Makes every later Next give -1, once its hand is done.
  void Abandon() { dealt_ = sequences_; }

 private:
  const int64_t sequences_;
  const int hands_;
  std::atomic<int64_t> dealt_ = 0;
};

}  // namespace viterbi::jobs
