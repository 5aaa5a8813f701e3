#include "server/jobs/memory_account.h"

#include <iterator>

#include "absl/strings/str_format.h"
#include "server/base/status.h"

namespace viterbi::jobs {

absl::Status MemoryAccount::Take(size_t bytes) {
  const bool models = holder_ == Holder::kModels;
  // Models count as a large holder however much they hold: enough to keep them out of the small
  // holders' share, and not so much that the budget gives up before reclaiming any.
  if (budget_.TryTake(bytes, models ? scheduler::MemoryBudget::kSmallHolderBytes : bytes_.load())) {
    bytes_ += bytes;
    return absl::OkStatus();
  }
  const size_t held = bytes_ + pinned_bytes_;
  const char* holder = models ? "holding the models" : "this call";
  if (budget_.CouldEverTake(bytes, held)) {
    return WithReason(
        absl::ResourceExhaustedError(absl::StrFormat(
            "%s needs %s more, but %s of the server's %s (--max-memory) is in use; try again later",
            holder, FormatBytes(bytes), FormatBytes(budget_.used()), FormatBytes(budget_.limit()))),
        kMemoryFull);
  }
  return WithReason(absl::ResourceExhaustedError(absl::StrFormat(
                        "%s needs at least %s, which the server's %s (--max-memory) cannot spare",
                        holder, FormatBytes(held + bytes), FormatBytes(budget_.limit()))),
                    "TOO_LARGE_FOR_MEMORY");
}

void MemoryAccount::GiveBack(size_t bytes) {
  bytes_ -= bytes;
  budget_.GiveBack(bytes);
}

std::string FormatBytes(size_t bytes) {
  constexpr const char* kUnits[] = {"bytes", "KiB", "MiB", "GiB", "TiB"};
  auto amount = static_cast<double>(bytes);
  size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < std::size(kUnits); ++unit) amount /= 1024;
  return absl::StrFormat("%.4g %s", amount, kUnits[unit]);
}

}  // namespace viterbi::jobs
