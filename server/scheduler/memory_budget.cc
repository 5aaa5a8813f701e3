#include "server/scheduler/memory_budget.h"

#include <utility>

namespace viterbi::scheduler {

void MemoryBudget::set_reclaim(std::function<bool(size_t)> reclaim) {
  const std::lock_guard lock(mutex_);
  reclaim_ = std::move(reclaim);
}

bool MemoryBudget::TryTake(size_t bytes, size_t held) {
  if (!CouldEverTake(bytes, held)) return false;
  const size_t limit = LimitFor(held + bytes);
  // Others may be quicker to take what has been reclaimed.
  while (const size_t lacking = TakeWithin(bytes, limit)) {
    if (!Reclaim(lacking)) return TakeWithin(bytes, limit) == 0;
  }
  return true;
}

bool MemoryBudget::Reclaim(size_t bytes) {
  const std::lock_guard lock(mutex_);
  return reclaim_ && reclaim_(bytes);
}

size_t MemoryBudget::TakeWithin(size_t bytes, size_t limit) {
  size_t used = used_;
  do {
    if (used + bytes > limit) return used + bytes - limit;
  } while (!used_.compare_exchange_weak(used, used + bytes));
  return 0;
}

}  // namespace viterbi::scheduler
