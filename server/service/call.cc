#include "server/service/call.h"

#include "absl/strings/str_format.h"
#include "server/jobs/effort.h"
#include "server/service/errors.h"
#include "server/service/telemetry/log.h"

namespace viterbi::service {
namespace {

// What gRPC and this server hold for a call that is doing nothing.
constexpr size_t kCallOverheadBytes = size_t{24} << 10;

// A message up to this size may be handled on the thread that received it, for up to this long.
constexpr size_t kTinyMessageBytes = size_t{16} << 10;
constexpr auto kTinyTime = std::chrono::microseconds(100);

LogLevel LevelOf(absl::StatusCode code) {
  using enum absl::StatusCode;
  switch (code) {
    case kOk:
    case kCancelled:
    case kUnimplemented:
      return LogLevel::kDebug;
    case kInternal:
    case kDataLoss:
    case kUnknown:
      return LogLevel::kError;
    case kResourceExhausted:
    case kUnavailable:
    case kUnauthenticated:
    case kPermissionDenied:
      return LogLevel::kWarning;
    default:
      return LogLevel::kInfo;
  }
}

}  // namespace

absl::Status Call::Admit(std::string_view authorization) {
  VITERBI_RETURN_IF_ERROR(state_.tokens.Check(authorization, method_.access));
  if (method_.kind == CallKind::kProbe) {
    const bool check = method_.handler == HandleHealthCheck;
    open_pass_ = (check ? state_.health_checks : state_.probes).TryEnter();
    if (open_pass_ != nullptr) return absl::OkStatus();
    return OverloadError(
        absl::StrFormat("%d %s are open", ServerState::kMaxProbes,
                        check ? "health checks" : "health watches and reflection calls"),
        "TOO_MANY_STREAMS");
  }
  if (state_.phase == Phase::kDraining) return DrainingError();
  if (method_.kind == CallKind::kStream) {
    open_pass_ = state_.streams.TryEnter();
    if (open_pass_ == nullptr) {
      return OverloadError(absl::StrFormat("the server has its limit of %d open streams "
                                           "(--max-streams)",
                                           state_.streams.limit()),
                           "TOO_MANY_STREAMS");
    }
  }
  return overhead_.Resize(kCallOverheadBytes);
}

absl::Status Call::AdmitMessage(size_t bytes, scheduler::Clock::time_point now) {
  if (method_.kind == CallKind::kProbe && bytes > kTinyMessageBytes) {
    return LimitError("a health or reflection request may hold 16 KiB", "MESSAGE_TOO_LARGE");
  }
  if (bytes > state_.options.max_message_bytes) return MessageTooLarge(bytes, state_.options);
  if (bytes <= kTinyMessageBytes) {
    work_.Begin(now + kTinyTime);
    return absl::OkStatus();
  }
  work_.Begin();
  return method_.kind == CallKind::kModel ? AdmitToStore()
                                          : Enter(state_.decode_queue, decode_pass_, "workers");
}

absl::Status Call::AdmitWork(double effort) {
  if (effort <= jobs::kTinyEffort) return absl::OkStatus();
  work_.RequireWorker();
  return Enter(state_.decode_queue, decode_pass_, "workers");
}

absl::Status Call::AdmitToStore() { return Enter(state_.store_queue, store_pass_, "model store"); }

absl::Status Call::Enter(scheduler::Gate& gate, scheduler::Gate::Pass& pass,
                         const char* waiting_for) {
  // A stream queues for one thing at a time, so --max-streams bounds that, and it is never broken
  // off because others are queueing.
  if (method_.kind == CallKind::kStream) return absl::OkStatus();
  if (pass == nullptr) pass = gate.TryEnter();
  if (pass != nullptr) return absl::OkStatus();
  return OverloadError(
      absl::StrFormat("the queue for the %s has its limit of %d calls (--max-queue)", waiting_for,
                      gate.limit()),
      "QUEUE_FULL");
}

void Call::set_model(const std::string& name) {
  model_ = name;
  model_series_ = state_.metrics.ForModel(name);
}

v1::Error Call::Conclude(const absl::Status& status) {
  // Before the client hears, so that its next call finds these places free.
  open_pass_.reset();
  decode_pass_.reset();
  store_pass_.reset();
  state_.metrics.RecordCall(method_, model_series_, status.code());

  v1::Error error = status.ok() ? v1::Error() : Describe(status);
  if (const LogLevel level = LevelOf(status.code()); ShouldLogRationed(level)) {
    Log(level, status.ok() ? "call succeeded" : "call failed",
        {{"rpc", method_.name()},
         {"model", model_},
         {"peer", peer()},
         {"code", absl::StatusCodeToString(status.code())},
         {"reason", error.reason()},
         {"error", error.message()}});
  }
  return error;
}

absl::Status Call::NoRequestError() { return RequestError("the call ended with no request"); }

}  // namespace viterbi::service
