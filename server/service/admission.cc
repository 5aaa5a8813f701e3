#include "server/service/admission.h"

#include "absl/strings/str_format.h"
#include "server/service/errors.h"

namespace viterbi::service {

absl::Status Admission::Open(std::string_view authorization) {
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
  if (method_.kind != CallKind::kStream) return absl::OkStatus();
  open_pass_ = state_.streams.TryEnter();
  if (open_pass_ != nullptr) return absl::OkStatus();
  return OverloadError(
      absl::StrFormat("the server has its limit of %d open streams (--max-streams)",
                      state_.streams.limit()),
      "TOO_MANY_STREAMS");
}

absl::Status Admission::CheckMessageSize(size_t bytes) const {
  if (method_.kind == CallKind::kProbe && bytes > kTinyMessageBytes) {
    return LimitError("a health or reflection request may hold 16 KiB", "MESSAGE_TOO_LARGE");
  }
  if (bytes > state_.options.max_message_bytes) return MessageTooLarge(bytes, state_.options);
  return absl::OkStatus();
}

absl::Status Admission::Enter(scheduler::Gate& gate, scheduler::Gate::Pass& pass,
                              const char* waiting_for) {
  // A stream needs no place: it queues for one thing at a time, so --max-streams bounds its part of
  // a queue. A full queue therefore never ends an open stream.
  if (method_.kind == CallKind::kStream) return absl::OkStatus();
  if (pass == nullptr) pass = gate.TryEnter();
  if (pass != nullptr) return absl::OkStatus();
  return OverloadError(
      absl::StrFormat("the queue for the %s has its limit of %d calls (--max-queue)", waiting_for,
                      gate.limit()),
      "QUEUE_FULL");
}

}  // namespace viterbi::service
