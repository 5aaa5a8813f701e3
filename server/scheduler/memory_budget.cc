#include "server/scheduler/memory_budget.h"

namespace viterbi::scheduler {

bool MemoryBudget::TryTake(size_t bytes, size_t held) {
  if (!CouldEverTake(bytes, held)) return false;
  const size_t limit = LimitFor(held + bytes);
  const size_t lacking = TakeWithin(bytes, limit);
  if (lacking == 0) return true;
  if (!reclaim_) return false;
  reclaim_(lacking);
  return TakeWithin(bytes, limit) == 0;
}

size_t MemoryBudget::TakeWithin(size_t bytes, size_t limit) {
  size_t used = used_;
  do {
    if (used + bytes > limit) return used + bytes - limit;
  } while (!used_.compare_exchange_weak(used, used + bytes));
  return 0;
}

}  // namespace viterbi::scheduler
