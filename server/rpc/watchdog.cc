#include "server/rpc/watchdog.h"

#include <malloc.h>

#include <algorithm>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "server/rpc/errors.h"
#include "server/rpc/sockets.h"
#include "server/scheduler/machine.h"

namespace viterbi::rpc {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

// Loopback brings in about 15 MB in this time.
constexpr auto kTick = milliseconds(10);
// How long refused uploads may take to free their memory.
constexpr auto kAftermath = milliseconds(100);
constexpr int kTicksPerIdleCheck = 25;
constexpr int kTicksPerTrim = 1000;
constexpr int kTicksPerPressingTrim = 100;

// A read is an upload once its connection has received this much during it.
constexpr uint64_t kUploadBytes = uint64_t{256} << 10;
// Less than this may be the allocator's slack, and says nothing of a message's size.
constexpr size_t kLeastOversizedBytes = size_t{16} << 20;
// Over a longer time, other calls may have come and gone on a connection unseen.
constexpr auto kLongestBlindSpell = milliseconds(250);
// Freed memory beyond this goes back to the system sooner.
constexpr size_t kSpareBytes = size_t{128} << 20;

}  // namespace

// In the order in which they are refused.
struct Watchdog::Upload {
  // Its earlier chunks were small, so it may only be sharing a connection with an upload.
  bool doubtful;
  CallKind kind;
  bool growing;
  // The youngest has least to lose.
  Clock::duration age;
  uint64_t own_bytes;
  std::shared_ptr<OpenCall> call;

  auto rank() const { return std::tie(doubtful, kind, growing, age); }
};

Watchdog::Watchdog(Host& host, Listener& listener)
    : host_(host),
      listener_(listener),
      baseline_bytes_(std::max(scheduler::ResidentBytes(), host.budget.used()) -
                      host.budget.used()) {}

Watchdog::~Watchdog() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  stop_.notify_one();
  thread_.join();
}

void Watchdog::Run() {
  std::unique_lock lock(mutex_);
  for (int64_t tick = 1; !stop_.wait_for(lock, kTick, [this] { return stopping_; }); ++tick) {
    if (tick % kTicksPerIdleCheck == 0) EndIdleCalls();
    const size_t uncounted = UncountedBytes();
    const bool pressing = uncounted > kSpareBytes || ShortOfMemory(uncounted);
    if (tick % (pressing ? kTicksPerPressingTrim : kTicksPerTrim) == 0) malloc_trim(0);
    const bool large_upload_possible =
        uncounted > std::max(host_.options.max_message_bytes, kLeastOversizedBytes) / 4;
    if (host_.calls.size() == 0 || !(large_upload_possible || ShortOfMemory(uncounted))) {
      inspected_bytes_ = 0;
      continue;
    }
    // Going through thousands of calls is slow, and pointless while memory is not growing.
    const size_t resident = scheduler::ResidentBytes();
    if (resident > inspected_bytes_ + kUploadBytes || Clock::now() < refused_at_ + kAftermath) {
      inspected_bytes_ = resident;
      std::vector<Upload> uploads = FindUploads();
      RefuseOversized(uploads);
      if (ShortOfMemory(UncountedBytes())) MakeRoom(std::move(uploads));
    }
    inspected_bytes_ = std::min(inspected_bytes_, resident);
  }
}

void Watchdog::EndIdleCalls() {
  const Clock::time_point cutoff = Clock::now() - host_.options.idle_timeout;
  const auto error = [this](const char* what) {
    return LimitError(
        absl::StrCat("the client ", what, " for ",
                     absl::FormatDuration(absl::FromChrono(host_.options.idle_timeout)),
                     " (--idle-timeout)"),
        "IDLE_TIMEOUT");
  };
  for (const std::shared_ptr<OpenCall>& call : host_.calls.Snapshot()) {
    const OpenCall::Activity activity = call->activity();
    if (activity.reply_unread_since.value_or(cutoff) < cutoff) {
      call->Abort(error("left a reply unread"));
    } else if (activity.no_message_since.value_or(cutoff) < cutoff) {
      call->Interrupt(error("sent no message"));
    }
  }
}

size_t Watchdog::UncountedBytes() const {
  const size_t counted = baseline_bytes_ + host_.budget.used();
  return std::max(scheduler::ResidentBytes(), counted) - counted;
}

bool Watchdog::ShortOfMemory(size_t uncounted_bytes) const {
  return uncounted_bytes > (host_.budget.limit() - host_.budget.used()) / 2;
}

std::vector<Watchdog::Upload> Watchdog::FindUploads() {
  const Clock::time_point now = Clock::now();
  const bool blind = now - std::exchange(inspected_at_, now) > kLongestBlindSpell;
  auto received = BytesReceivedByPeer(listener_.Connections());
  std::vector<std::shared_ptr<OpenCall>> calls = host_.calls.Snapshot();
  std::unordered_map<std::string, int> calls_of_peer;
  for (const std::shared_ptr<OpenCall>& call : calls) ++calls_of_peer[call->peer()];

  std::map<Read, Progress> reads;
  std::vector<Upload> uploads;
  for (std::shared_ptr<OpenCall>& call : calls) {
    const OpenCall::Activity activity = call->activity();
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
    const bool stalled = activity.kind != CallKind::kStream && now - progress.grew_at > seconds(1);
    if (!stalled && bytes < progress.first_bytes + kUploadBytes) continue;
    const bool doubtful = activity.chunk_bytes.value_or(kUploadBytes) < kUploadBytes;
    uploads.push_back({doubtful, activity.kind, !stalled, now - read.second,
                       progress.own_bytes.value_or(0), std::move(call)});
  }
  reads_ = std::move(reads);
  std::ranges::sort(uploads, {}, &Upload::rank);
  return uploads;
}

void Watchdog::RefuseOversized(std::vector<Upload>& uploads) {
  const size_t limit = host_.options.max_message_bytes;
  std::erase_if(uploads, [&](const Upload& upload) {
    // The margin is for HTTP/2's and TLS's own bytes, and for small calls that passed unseen.
    const bool oversized = upload.own_bytes > limit + limit / 4 &&
                           UncountedBytes() > std::max(limit, kLeastOversizedBytes);
    if (oversized) upload.call->Interrupt(MessageTooLarge(limit + 1, host_.options));
    return oversized;
  });
}

bool Watchdog::UnloadIdleModels() {
  const size_t needed = host_.budget.used() + 2 * UncountedBytes();
  if (needed <= host_.budget.limit()) return true;
  if (!host_.budget.Reclaim(needed - host_.budget.limit())) return false;
  malloc_trim(0);
  return true;
}

void Watchdog::MakeRoom(std::vector<Upload> uploads) {
  if (uploads.empty() || UnloadIdleModels()) return;
  const auto over_budget = [this] {
    return scheduler::ResidentBytes() > baseline_bytes_ + host_.budget.limit();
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
    const size_t room = host_.budget.limit() - host_.budget.used();
    const auto spared = std::max<int64_t>(2, room / 3 / host_.options.max_message_bytes);
    uploads.resize(std::max<int64_t>(1, certain - spared));
  }
  const absl::Status refusal =
      OverloadError("the server's " + jobs::FormatBytes(host_.budget.limit()) +
                        " (--max-memory) has no room for this message beside the rest",
                    jobs::kMemoryFull);
  for (const Upload& upload : uploads) upload.call->Interrupt(refusal);
  refused_at_ = Clock::now();
  malloc_trim(0);
}

}  // namespace viterbi::rpc
