#include "server/rpc/watchdog.h"

#include <malloc.h>

#include <algorithm>
#include <tuple>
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
constexpr int kTicksPerTrim = 100;

// A read is an upload once its connection has received this much during it.
constexpr uint64_t kUploadBytes = uint64_t{256} << 10;
// Freed memory beyond this goes back to the system.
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
  std::shared_ptr<OpenCall> call;

  auto rank() const { return std::tie(doubtful, kind, growing, age); }
};

Watchdog::Watchdog(Host& host)
    : host_(host),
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
    if (tick % kTicksPerTrim == 0 && (UncountedBytes() > kSpareBytes || ShortOfMemory())) {
      malloc_trim(0);
    }
    if (host_.calls.size() == 0 || !ShortOfMemory()) {
      inspected_bytes_ = 0;
      continue;
    }
    // Going through thousands of calls is slow, and pointless while memory is not growing.
    const size_t resident = scheduler::ResidentBytes();
    if (resident > inspected_bytes_ + kUploadBytes || Clock::now() < refused_at_ + kAftermath) {
      inspected_bytes_ = resident;
      RefuseUploads();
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

bool Watchdog::ShortOfMemory() const {
  return UncountedBytes() > (host_.budget.limit() - host_.budget.used()) / 2;
}

std::vector<Watchdog::Upload> Watchdog::FindUploads() {
  const Clock::time_point now = Clock::now();
  auto received = BytesReceivedByPeer();
  std::map<Read, Progress> reads;
  std::vector<Upload> uploads;
  for (std::shared_ptr<OpenCall>& call : host_.calls.Snapshot()) {
    const OpenCall::Activity activity = call->activity();
    if (!activity.reading_since) continue;
    const Read read(call.get(), *activity.reading_since);
    const uint64_t bytes = received[call->peer()];
    Progress& progress = reads[read] =
        reads_.try_emplace(read, Progress{bytes, bytes, now}).first->second;
    if (std::exchange(progress.bytes, bytes) < bytes) progress.grew_at = now;
    // A stream may be silent for long, but a unary call only in mid-message.
    const bool stalled = activity.kind != CallKind::kStream && now - progress.grew_at > seconds(1);
    if (!stalled && bytes < progress.first_bytes + kUploadBytes) continue;
    const bool doubtful = activity.chunk_bytes.value_or(kUploadBytes) < kUploadBytes;
    uploads.push_back({doubtful, activity.kind, !stalled, now - read.second, std::move(call)});
  }
  reads_ = std::move(reads);
  std::ranges::sort(uploads, {}, &Upload::rank);
  return uploads;
}

void Watchdog::RefuseUploads() {
  std::vector<Upload> uploads = FindUploads();
  if (uploads.empty()) return;
  const auto over_budget = [this] {
    return scheduler::ResidentBytes() > baseline_bytes_ + host_.budget.limit();
  };
  const auto certain = std::ranges::count(uploads, false, &Upload::doubtful);
  if (certain > 0 && over_budget()) {
    // Every moment counts now, and trimming takes many.
    uploads.resize(certain);
  } else {
    // What looks like uploads may be memory that is free already.
    malloc_trim(0);
    const bool last_resort = over_budget() && Clock::now() > refused_at_ + kAftermath;
    if (certain > 0 ? !ShortOfMemory() : !last_resort) return;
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
