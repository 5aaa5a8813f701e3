#include "server/base/status.h"

#include "absl/strings/cord.h"

namespace viterbi {
namespace {

constexpr char kReasonKey[] = "viterbi/reason";
constexpr char kStepKey[] = "viterbi/step";

}  // namespace

absl::Status WithReason(absl::Status status, const char* reason, std::optional<int64_t> step) {
  status.SetPayload(kReasonKey, absl::Cord(reason));
  if (step) status.SetPayload(kStepKey, absl::Cord(std::to_string(*step)));
  return status;
}

std::string ReasonOf(const absl::Status& status) {
  return std::string(status.GetPayload(kReasonKey).value_or(absl::Cord()));
}

std::optional<int64_t> StepOf(const absl::Status& status) {
  const auto step = status.GetPayload(kStepKey);
  if (!step) return std::nullopt;
  return std::stoll(std::string(*step));
}

}  // namespace viterbi
