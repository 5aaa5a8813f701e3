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
constexpr int kTicksPerIdleCheck = 25;
constexpr int kTicksPerTrim = 100;

// A read is an upload once its connection has received this much during it.
constexpr uint64_t kUploadBytes = uint64_t{256} << 10;
// Freed memory beyond this goes back to the system.
constexpr size_t kSpareBytes = size_t{128} << 20;

struct Upload {
  std::shared_ptr<OpenCall> call;
  // The lowest goes first.
  std::tuple<CallKind, bool, bool, scheduler::Clock::duration> rank;
};

}  // namespace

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
    if (host_.calls.size() > 0 && ShortOfMemory()) {
      RefuseUploads();
    } else {
      marks_.clear();
    }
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

void Watchdog::RefuseUploads() {
  const Clock::time_point now = Clock::now();
  auto received = BytesReceivedByPeer();
  std::map<Read, uint64_t> marks;
  std::vector<Upload> uploads;
  for (std::shared_ptr<OpenCall>& call : host_.calls.Snapshot()) {
    const OpenCall::Activity activity = call->activity();
    if (!activity.reading_since) continue;
    const Read read(call.get(), *activity.reading_since);
    const uint64_t bytes = received[call->peer()];
    const uint64_t mark = marks[read] = marks_.try_emplace(read, bytes).first->second;
    const Clock::duration age = now - read.second;
    const bool growing = bytes >= mark + kUploadBytes;
    // A stream may be silent for long, but a unary call only in mid-message.
    const bool stalled = activity.kind != CallKind::kStream && age > seconds(1);
    if (!growing && !stalled) continue;
    // A stream of small chunks may only be sharing the connection. The youngest has least to lose.
    const bool small_chunks = activity.chunk_bytes.value_or(kUploadBytes) < kUploadBytes;
    uploads.push_back({std::move(call), {activity.kind, small_chunks, growing, age}});
  }
  marks_ = std::move(marks);
  if (uploads.empty()) return;

  // What looks like uploads may be memory that is free already.
  malloc_trim(0);
  if (!ShortOfMemory()) return;
  std::ranges::sort(uploads, {}, &Upload::rank);
  uploads.resize((uploads.size() + 3) / 4);
  const absl::Status refusal =
      OverloadError("the server's " + jobs::FormatBytes(host_.budget.limit()) +
                        " (--max-memory) has no room for this message beside the rest",
                    jobs::kMemoryFull);
  for (const Upload& upload : uploads) upload.call->Interrupt(refusal);
}

}  // namespace viterbi::rpc
