#include "server/jobs/stream_job.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/strings/str_format.h"
#include "server/engine/errors.h"
#include "server/jobs/memory_account.h"

namespace viterbi::jobs {
namespace {

// Inside a chunk the decoder lets megabytes of trellis build up before it settles any, which is
// faster. Under a tight limit it gets a chunk in pieces, since it always settles after one.
int64_t PieceSteps(const engine::Model& model, size_t max_bytes) {
  if (max_bytes >= size_t{32} << 20) return std::numeric_limits<int64_t>::max();
  return std::max<int64_t>(1, max_bytes / 8 / (sizeof(double) * (model.states() + 8)));
}

}  // namespace

StreamJob::StreamJob(std::shared_ptr<const engine::Model> model,
                     const engine::StreamOptions& options, engine::MemoryMeter& meter,
                     size_t max_bytes)
    : meter_(meter),
      max_bytes_(max_bytes),
      piece_steps_(PieceSteps(*model, max_bytes)),
      decoder_(std::move(model), options, this) {}

void StreamJob::Push(engine::ObservationView chunk) {
  rest_ = chunk;
  PushPiece();
}

void StreamJob::PushPiece() {
  const int64_t steps = std::min(rest_.steps, piece_steps_);
  decoder_.Push(rest_.Slice(0, steps));
  rest_ = rest_.Slice(steps, rest_.steps - steps);
}

engine::StreamUpdate StreamJob::TakeUpdate() {
  engine::StreamUpdate update = decoder_.TakeUpdate();
  if (!done_) update.provisional.clear();
  return update;
}

scheduler::Task<absl::StatusOr<bool>> StreamJob::Run(scheduler::Work& work) {
  const size_t enough_output = std::min(size_t{1} << 20, max_bytes_ / 8);
  done_ = false;
  while (true) {
    VITERBI_CO_RETURN_IF_ERROR(co_await work.NextSlice());
    const absl::StatusOr<bool> piece_done = decoder_.Advance();
    VITERBI_CO_RETURN_IF_ERROR(piece_done.status());
    done_ = *piece_done && rest_.steps == 0;
    if (*piece_done && !done_) PushPiece();
    if (done_ || decoder_.update_bytes() >= enough_output) co_return done_;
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
