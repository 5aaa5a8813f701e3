#pragma once

#include <atomic>
#include <cstddef>
#include <string>

#include "server/engine/memory_meter.h"
#include "server/scheduler/memory_budget.h"

namespace viterbi::jobs {

// The reason of a refusal that may pass: others hold the memory now.
inline constexpr char kMemoryFull[] = "MEMORY_FULL";

// One holder's share of the budget. A refusal is RESOURCE_EXHAUSTED: kMemoryFull, or
// TOO_LARGE_FOR_MEMORY if the holder would not fit even alone.
class MemoryAccount final : public engine::MemoryMeter {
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

  size_t bytes() const { return bytes_; }

 private:
  scheduler::MemoryBudget& budget_;
  const Holder holder_;
  std::atomic<size_t> bytes_ = 0;
};

// Such as "1.5 GiB".
std::string FormatBytes(size_t bytes);

}  // namespace viterbi::jobs
