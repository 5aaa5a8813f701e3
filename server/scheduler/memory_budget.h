#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <mutex>

namespace viterbi::scheduler {

// The bytes that everything in the process shares. Any number of threads may use it.
class MemoryBudget {
 public:
  // A holder of up to this much is small. The last sixteenth of the budget is kept for small
  // holders, so that large ones cannot starve them.
  static constexpr size_t kSmallHolderBytes = size_t{1} << 20;

  explicit MemoryBudget(size_t limit) : limit_(limit) {}

  // `reclaim` is asked to free that many bytes before a taker is refused, and says whether it did.
  // It must take none.
  void set_reclaim(std::function<bool(size_t bytes)> reclaim);

  // Takes `bytes` more for one who already has `held`, or takes nothing and returns false.
  bool TryTake(size_t bytes, size_t held);
  void GiveBack(size_t bytes) { used_ -= bytes; }

  // Asks for `bytes` to be freed, and returns whether they were.
  bool Reclaim(size_t bytes);

  // Whether TryTake would succeed if nobody else held anything.
  bool CouldEverTake(size_t bytes, size_t held) const {
    return bytes <= limit_ && held + bytes <= LimitFor(held + bytes);
  }

  size_t limit() const { return limit_; }
  size_t used() const { return used_; }

 private:
  size_t LimitFor(size_t holding) const {
    return holding <= kSmallHolderBytes ? limit_ : limit_ - limit_ / 16;
  }
  // Returns the bytes that are lacking: 0 if it took them.
  size_t TakeWithin(size_t bytes, size_t limit);

  const size_t limit_;
  std::atomic<size_t> used_ = 0;
  // Guards `reclaim_`, and calls to it.
  std::mutex mutex_;
  std::function<bool(size_t)> reclaim_;
};

}  // namespace viterbi::scheduler
