#pragma once

#include <atomic>
#include <cstddef>
#include <string>

#include "server/base/memory.h"
#include "server/scheduler/memory_budget.h"

namespace viterbi::jobs {

// The reason of a refusal that may pass: others hold the memory now.
inline constexpr char kMemoryFull[] = "MEMORY_FULL";

// One holder's share of the budget. A refusal is RESOURCE_EXHAUSTED: kMemoryFull, or
// TOO_LARGE_FOR_MEMORY if the holder would not fit even alone.
class MemoryAccount final : public MemoryMeter {
 public:
  enum class Holder {
    kCall,
    // What they hold may be reclaimed to make room for more of them.
    kModels,
  };

  explicit MemoryAccount(scheduler::MemoryBudget& budget, Holder holder = Holder::kCall)
      : budget_(budget), holder_(holder) {}

  absl::Status Take(size_t bytes) override;
  void GiveBack(size_t bytes) override;

  // The holder cannot go on without this much that is counted elsewhere, as a call without its
  // model, so no retry will find that free. Call before other threads use the account.
  void set_pinned_bytes(size_t bytes) { pinned_bytes_ = bytes; }

  size_t bytes() const { return bytes_; }

 private:
  scheduler::MemoryBudget& budget_;
  const Holder holder_;
  size_t pinned_bytes_ = 0;
  std::atomic<size_t> bytes_ = 0;
};

// Such as "1.5 GiB".
std::string FormatBytes(size_t bytes);

}  // namespace viterbi::jobs
