#include "server/transport/grpc/watchdog.h"

#include <malloc.h>

#include <chrono>
#include <memory>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "server/service/errors.h"

namespace viterbi::grpc_transport {
namespace {

using scheduler::Clock;

// Loopback brings in about 15 MB in this time.
constexpr auto kTick = std::chrono::milliseconds(10);
constexpr int kTicksPerIdleCheck = 25;
constexpr int kTicksPerTrim = 1000;
constexpr int kTicksPerPressingTrim = 100;
// Freed memory beyond this goes back to the system sooner.
constexpr size_t kSpareBytes = size_t{128} << 20;

}  // namespace

void Watchdog::Run(const std::stop_token& stop) {
  for (int64_t tick = 1; !stop.stop_requested(); ++tick) {
    std::this_thread::sleep_for(kTick);
    if (tick % kTicksPerIdleCheck == 0) EndIdleCalls();
    const size_t uncounted = uploads_.UncountedBytes();
    const bool pressing = uncounted > kSpareBytes || uploads_.ShortOfMemory(uncounted);
    if (tick % (pressing ? kTicksPerPressingTrim : kTicksPerTrim) == 0) malloc_trim(0);
    uploads_.Check(uncounted);
  }
}

void Watchdog::EndIdleCalls() {
  const Clock::time_point cutoff = Clock::now() - state_.options.idle_timeout;
  const auto error = [this](const char* what) {
    return service::LimitError(
        absl::StrCat("the client ", what, " for ",
                     absl::FormatDuration(absl::FromChrono(state_.options.idle_timeout)),
                     " (--idle-timeout)"),
        "IDLE_TIMEOUT");
  };
  for (const std::shared_ptr<service::OpenCall>& call : state_.calls.Snapshot()) {
    const service::OpenCall::Activity activity = call->activity();
    if (activity.reply_unread_since.value_or(cutoff) < cutoff) {
      call->Abort(error("left a reply unread"));
    } else if (activity.no_message_since.value_or(cutoff) < cutoff) {
      call->Interrupt(error("sent no message"));
    }
  }
}

}  // namespace viterbi::grpc_transport
