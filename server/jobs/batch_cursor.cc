#include "server/jobs/batch_cursor.h"

#include <algorithm>

#include "server/base/sliced.h"

namespace viterbi::jobs {

BatchCursor::BatchCursor(int64_t sequences, double nanos, const scheduler::WorkerPool& pool)
    : sequences_(sequences),
      hands_(static_cast<int>(std::clamp<double>(
          std::min(nanos / Pace::kTinyNanos, static_cast<double>(sequences)), 1, pool.workers()))) {
}

int64_t BatchCursor::Next(Hand& hand) {
  if (hand.next >= hand.end) {
    // Large shares keep the workers off each other's cache lines; small ones even out the end.
    constexpr int64_t kLargestShare = 64;
    const int64_t share =
        std::clamp<int64_t>((sequences_ - dealt_) / (8 * hands_), 1, kLargestShare);
    hand.next = dealt_.fetch_add(share);
    hand.end = std::min(hand.next + share, sequences_);
  }
  return hand.next < hand.end ? hand.next++ : -1;
}

}  // namespace viterbi::jobs
