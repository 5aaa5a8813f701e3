#include "server/transport/grpc/upload_guard.h"

#include <algorithm>

#include "server/scheduler/machine.h"
#include "server/service/errors.h"
#include "server/transport/grpc/process.h"

namespace viterbi::grpc_transport {
namespace {

// A read is an upload once its connection has received this much during it.
constexpr uint64_t kUploadBytes = uint64_t{256} << 10;
// How long refused uploads may take to free their memory.
constexpr auto kTimeToFree = std::chrono::milliseconds(100);

}  // namespace

UploadGuard::UploadGuard(service::ServerState& state, Listener& listener)
    : state_(state),
      listener_(listener),
      baseline_bytes_(std::max(scheduler::ResidentBytes(), state.budget.used()) -
                      state.budget.used()) {}

void UploadGuard::Check() {
  // Watching starts at half of the threshold, so that the uploads are known when it is reached.
  if (UncountedBytes() <= Room() / 4) {
    first_seen_.clear();
    least_resident_bytes_ = 0;
    return;
  }
  // Going through thousands of calls is slow, and pointless while memory is not growing.
  const size_t resident = scheduler::ResidentBytes();
  least_resident_bytes_ = std::min(least_resident_bytes_, resident);
  if (resident < least_resident_bytes_ + kUploadBytes) return;
  least_resident_bytes_ = resident;
  std::vector<Upload> uploads = FindUploads();
  if (UncountedBytes() <= Room() / 2) return;
  // What looks like uploads may be memory that is free already.
  ReleaseFreedMemory();
  if (uploads.empty() || UnloadIdleModels()) return;

  // A message that can never fit must not be told to try again.
  const size_t limit = state_.options.max_message_bytes;
  if (uploads.size() == 1 && !uploads[0].live_stream && uploads[0].bytes > limit &&
      UncountedBytes() > limit) {
    return Refuse(uploads[0], service::MessageTooLarge(limit + 1, state_.options));
  }

  const bool past_budget = UncountedBytes() > Room();
  const bool last_resort = past_budget && Clock::now() > refused_at_ + kTimeToFree &&
                           std::ranges::all_of(uploads, &Upload::live_stream);
  if (!last_resort) std::erase_if(uploads, [](const Upload& each) { return each.live_stream; });
  const absl::Status refusal =
      service::OverloadError("the server's " + jobs::FormatBytes(state_.budget.limit()) +
                                 " (--max-memory) has no room for this message beside the rest",
                             jobs::kMemoryFull);
  // Were the oldest refused too, clients that all retry would never get a message through.
  for (size_t i = past_budget ? 0 : 1; i < uploads.size(); ++i) Refuse(uploads[i], refusal);
}

size_t UploadGuard::UncountedBytes() const {
  const size_t counted = baseline_bytes_ + state_.budget.used();
  return std::max(scheduler::ResidentBytes(), counted) - counted;
}

std::vector<UploadGuard::Upload> UploadGuard::FindUploads() {
  auto received = listener_.BytesReceivedByPeer();
  auto seen_before = std::exchange(first_seen_, {});
  std::vector<Upload> uploads;
  for (std::shared_ptr<service::Call>& call : state_.calls.Snapshot()) {
    const service::Call::Activity activity = call->activity();
    if (!activity.reading_since) continue;
    const std::pair read(call.get(), *activity.reading_since);
    const uint64_t total = received[call->peer()];
    const uint64_t first = first_seen_[read] = seen_before.try_emplace(read, total).first->second;
    if (total < first + kUploadBytes) continue;
    const bool live_stream = activity.chunk_bytes.value_or(kUploadBytes) < kUploadBytes;
    uploads.push_back({std::move(call), read.second, total - first, live_stream});
  }
  std::ranges::sort(uploads, {}, &Upload::since);
  return uploads;
}

bool UploadGuard::UnloadIdleModels() {
  const size_t needed = 2 * UncountedBytes();
  const size_t room = Room();
  return needed <= room || state_.budget.Reclaim(needed - room);
}

void UploadGuard::Refuse(const Upload& upload, const absl::Status& reason) {
  refused_at_ = Clock::now();
  // A call that has ended goes on receiving until its client takes the last reply.
  upload.call->activity().ended ? upload.call->Abort(reason) : upload.call->Interrupt(reason);
}

}  // namespace viterbi::grpc_transport
