#include "server/jobs/stream_job.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "server/engine/errors.h"
#include "server/jobs/memory_account.h"

namespace viterbi::jobs {

StreamJob::StreamJob(std::shared_ptr<const engine::Model> model,
                     const engine::StreamOptions& options, engine::MemoryMeter& meter,
                     size_t max_bytes)
    : meter_(meter), max_bytes_(max_bytes), decoder_(std::move(model), options, this) {}

scheduler::Task<absl::StatusOr<bool>> StreamJob::Run(scheduler::Work& work) {
  const size_t enough_output = std::min(size_t{1} << 20, max_bytes_ / 8);
  while (true) {
    VITERBI_CO_RETURN_IF_ERROR(co_await work.NextSlice());
    absl::StatusOr<bool> done = decoder_.Advance();
    if (!done.ok() || *done || decoder_.update_bytes() >= enough_output) co_return done;
  }
}

absl::Status StreamJob::Take(size_t bytes) {
  if (bytes > max_bytes_ - bytes_) {
    return engine::WithReason(
        absl::ResourceExhaustedError(absl::StrFormat(
            "the stream needs more than %s (--max-stream-memory) for the steps that have not "
            "settled; in some models paths never merge, so set max_lag to bound them, or lower it",
            FormatBytes(max_bytes_))),
        "STREAM_MEMORY_LIMIT");
  }
  VITERBI_RETURN_IF_ERROR(meter_.Take(bytes));
  bytes_ += bytes;
  return absl::OkStatus();
}

void StreamJob::GiveBack(size_t bytes) {
  bytes_ -= bytes;
  meter_.GiveBack(bytes);
}

}  // namespace viterbi::jobs
