#include "server/transport/grpc/upload_guard.h"

#include <malloc.h>

#include <algorithm>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "server/scheduler/machine.h"
#include "server/service/errors.h"
#include "server/transport/grpc/sockets.h"

namespace viterbi::grpc_transport {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

// How long refused uploads may take to free their memory.
constexpr auto kAftermath = milliseconds(100);
// A read is an upload once its connection has received this much during it.
constexpr uint64_t kUploadBytes = uint64_t{256} << 10;
// Less than this may be the allocator's slack, and says nothing of a message's size.
constexpr size_t kLeastOversizedBytes = size_t{16} << 20;
// Over a longer time, other calls may have come and gone on a connection unseen.
constexpr auto kLongestBlindSpell = milliseconds(250);

}  // namespace

// In the order in which they are refused.
struct UploadGuard::Upload {
  // Its earlier chunks were small, so it may only be sharing a connection with an upload.
  bool doubtful;
  service::CallKind kind;
  bool growing;
  // The youngest has least to lose.
  Clock::duration age;
  uint64_t own_bytes;
  std::shared_ptr<service::OpenCall> call;

  auto rank() const { return std::tie(doubtful, kind, growing, age); }

  void Refuse(const absl::Status& reason) const {
    // A call that has ended goes on receiving until its client takes the last reply.
    call->activity().ended ? call->Abort(reason) : call->Interrupt(reason);
  }
};

UploadGuard::UploadGuard(service::ServerState& state, Listener& listener)
    : state_(state),
      listener_(listener),
      baseline_bytes_(std::max(scheduler::ResidentBytes(), state.budget.used()) -
                      state.budget.used()) {}

void UploadGuard::Check(size_t uncounted_bytes) {
  const bool large_upload_possible =
      uncounted_bytes > std::max(state_.options.max_message_bytes, kLeastOversizedBytes) / 4;
  if (state_.calls.size() == 0 || !(large_upload_possible || ShortOfMemory(uncounted_bytes))) {
    inspected_bytes_ = 0;
    return;
  }
  // Going through thousands of calls is slow, and pointless while memory is not growing.
  const size_t resident = scheduler::ResidentBytes();
  const Clock::time_point now = Clock::now();
  const bool going_blind = now > inspected_at_ + kLongestBlindSpell * 3 / 4;
  if (resident > inspected_bytes_ + (going_blind ? 0 : kUploadBytes) ||
      now < refused_at_ + kAftermath) {
    inspected_bytes_ = resident;
    std::vector<Upload> uploads = FindUploads();
    RefuseOversized(uploads);
    if (ShortOfMemory(UncountedBytes())) MakeRoom(std::move(uploads));
  }
  inspected_bytes_ = std::min(inspected_bytes_, resident);
}

size_t UploadGuard::UncountedBytes() const {
  const size_t counted = baseline_bytes_ + state_.budget.used();
  return std::max(scheduler::ResidentBytes(), counted) - counted;
}

bool UploadGuard::ShortOfMemory(size_t uncounted_bytes) const {
  return uncounted_bytes > (state_.budget.limit() - state_.budget.used()) / 2;
}

std::vector<UploadGuard::Upload> UploadGuard::FindUploads() {
  const Clock::time_point now = Clock::now();
  const bool blind = now - std::exchange(inspected_at_, now) > kLongestBlindSpell;
  auto received = BytesReceivedByPeer(listener_.Connections());
  std::vector<std::shared_ptr<service::OpenCall>> calls = state_.calls.Snapshot();
  std::unordered_map<std::string, int> calls_of_peer;
  for (const std::shared_ptr<service::OpenCall>& call : calls) ++calls_of_peer[call->peer()];

  std::map<Read, Progress> reads;
  std::vector<Upload> uploads;
  for (std::shared_ptr<service::OpenCall>& call : calls) {
    const service::OpenCall::Activity activity = call->activity();
    if (!activity.reading_since) continue;
    const Read read(call.get(), *activity.reading_since);
    const std::string peer = call->peer();
    const uint64_t bytes = received[peer];
    Progress& progress = reads[read] =
        reads_.try_emplace(read, Progress{bytes, bytes, now, std::nullopt}).first->second;
    const uint64_t gained = bytes - std::min(bytes, std::exchange(progress.bytes, bytes));
    if (gained > 0) progress.grew_at = now;
    if (calls_of_peer[peer] > 1) {
      progress.own_bytes.reset();
    } else if (!progress.own_bytes) {
      progress.own_bytes = 0;
    } else if (!blind) {
      *progress.own_bytes += gained;
    }
    // A stream may be silent for long, but a unary call only in mid-message.
    const bool stalled =
        activity.kind != service::CallKind::kStream && now - progress.grew_at > seconds(1);
    if (!stalled && bytes < progress.first_bytes + kUploadBytes) continue;
    const bool doubtful = activity.chunk_bytes.value_or(kUploadBytes) < kUploadBytes;
    uploads.push_back({doubtful, activity.kind, !stalled, now - read.second,
                       progress.own_bytes.value_or(0), std::move(call)});
  }
  reads_ = std::move(reads);
  std::ranges::sort(uploads, {}, &Upload::rank);
  return uploads;
}

void UploadGuard::RefuseOversized(std::vector<Upload>& uploads) {
  const size_t limit = state_.options.max_message_bytes;
  std::erase_if(uploads, [&](const Upload& upload) {
    // The margin is for HTTP/2's and TLS's own bytes, and for small calls that passed unseen.
    const bool oversized = upload.own_bytes > limit + limit / 4 &&
                           UncountedBytes() > std::max(limit, kLeastOversizedBytes);
    if (oversized) upload.Refuse(service::MessageTooLarge(limit + 1, state_.options));
    return oversized;
  });
}

bool UploadGuard::UnloadIdleModels() {
  const size_t needed = state_.budget.used() + 2 * UncountedBytes();
  if (needed <= state_.budget.limit()) return true;
  if (!state_.budget.Reclaim(needed - state_.budget.limit())) return false;
  malloc_trim(0);
  return true;
}

void UploadGuard::MakeRoom(std::vector<Upload> uploads) {
  if (uploads.empty() || UnloadIdleModels()) return;
  const auto over_budget = [this] {
    return scheduler::ResidentBytes() > baseline_bytes_ + state_.budget.limit();
  };
  const auto certain = std::ranges::count(uploads, false, &Upload::doubtful);
  if (certain > 0 && over_budget()) {
    // Every moment counts now, and trimming takes many.
    uploads.resize(certain);
  } else if (certain == 1) {
    // It crowds no other upload out, and may yet prove too large for any retry to help.
    return;
  } else {
    // What looks like uploads may be memory that is free already.
    malloc_trim(0);
    const bool last_resort = over_budget() && Clock::now() > refused_at_ + kAftermath;
    if (certain > 0 ? !ShortOfMemory(UncountedBytes()) : !last_resort) return;
    // Spare only the few that could all be parsed, or none would ever get to its end.
    const size_t room = state_.budget.limit() - state_.budget.used();
    const auto spared = std::max<int64_t>(2, room / 3 / state_.options.max_message_bytes);
    uploads.resize(std::max<int64_t>(1, certain - spared));
  }
  const absl::Status refusal =
      service::OverloadError("the server's " + jobs::FormatBytes(state_.budget.limit()) +
                                 " (--max-memory) has no room for this message beside the rest",
                             jobs::kMemoryFull);
  for (const Upload& upload : uploads) upload.Refuse(refusal);
  refused_at_ = Clock::now();
  malloc_trim(0);
}

}  // namespace viterbi::grpc_transport
