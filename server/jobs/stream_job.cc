#include "server/jobs/stream_job.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "server/base/status.h"
#include "server/jobs/memory_account.h"

namespace viterbi::jobs {
namespace {

// Under a tight limit, the trellis leaves room for the input that it keeps and for the output.
engine::StreamOptions Within(size_t max_bytes, engine::StreamOptions options) {
  options.trellis_bytes = std::min(options.trellis_bytes, max_bytes / 4);
  return options;
}

}  // namespace

StreamJob::StreamJob(std::shared_ptr<const engine::Model> model,
                     const engine::StreamOptions& options, MemoryMeter& meter, size_t max_bytes)
    : meter_(meter),
      max_bytes_(max_bytes),
      decoder_(std::move(model), Within(max_bytes, options), this) {}

scheduler::Task<absl::StatusOr<bool>> StreamJob::Run(scheduler::Work& work) {
  const size_t enough_output = std::min(size_t{1} << 20, max_bytes_ / 8);
  while (true) {
    VITERBI_CO_RETURN_IF_ERROR(co_await work.NextSlice());
    VITERBI_CO_ASSIGN_OR_RETURN(const bool done, decoder_.Advance());
    if (done || decoder_.update_bytes() >= enough_output) co_return done;
  }
}

absl::Status StreamJob::Take(size_t bytes) {
  if (bytes > max_bytes_ - bytes_) {
    return WithReason(
        absl::ResourceExhaustedError(absl::StrFormat(
            "the stream needs more than %s (--max-stream-memory) for its unsettled steps and its "
            "constraints; in some models paths never merge, so set max_lag or lower it, send each "
            "constraint with the chunk that it covers, or raise the limit",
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
