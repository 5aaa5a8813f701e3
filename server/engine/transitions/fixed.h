#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "server/base/memory.h"
#include "server/engine/transitions/transitions.h"

namespace viterbi::engine {

// What the kernels share whose weights are the same at every step: their sum steps. Each needs the
// weights in another form, so it is built when first asked for, and then kept for all callers.
class FixedTransitions : public Transitions {
 public:
  explicit FixedTransitions(int states);
  ~FixedTransitions() override;

  // Before the kernel is shared. `meter` must outlive it.
  void ChargeSumsTo(MemoryMeter* meter) { meter_ = meter; }

  Sliced PrepareSum(Direction direction, const SumStep*& step) const final;
  size_t sum_bytes() const final { return sum_bytes_; }

  // Appends the possible moves into `target`, in order.
  virtual void ListIncoming(StateId target, std::vector<Edge>& edges) const = 0;

 private:
  class Table;

  struct SharedTable {
    // Guards `table` until it is `ready`.
    std::mutex mutex;
    std::unique_ptr<Table> table;
    std::atomic<bool> ready = false;
  };

  // Any caller may do the next slice, so none depends on another that may be cancelled.
  absl::Status BuildSlice(Direction direction, SharedTable& shared) const;

  MemoryMeter* meter_ = nullptr;
  // By Direction.
  mutable SharedTable tables_[2];
  mutable std::atomic<size_t> sum_bytes_ = 0;
};

}  // namespace viterbi::engine
