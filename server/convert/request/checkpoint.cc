#include "server/convert/request/checkpoint.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "absl/strings/str_format.h"
#include "server/base/status.h"
#include "server/convert/model/digest.h"
#include "server/convert/request/checkpoint.pb.h"

namespace viterbi::convert {
namespace {

// The bytes are a format's number, a Checkpoint message, and a checksum of both.
constexpr char kFormat = 2;
constexpr size_t kChecksumBytes = 8;
constexpr size_t kModelTagBytes = 24;

// Release 0.1 wrote this, little-endian, and then the filter, in place of number and message.
struct FormatOne {
  static constexpr char kFormat = 1;

  uint8_t format;
  uint8_t filtered;
  uint8_t unused[2];
  int32_t last_settled_state;
  char model[kModelTagBytes];
  // -1 for none.
  int64_t max_lag_steps;
  int64_t settled_steps;
  int64_t steps_received;
  double leader_score[2];
};
static_assert(sizeof(FormatOne) == 72, "It has no padding.");

bool ParseFormatOne(std::string_view bytes, Checkpoint& message) {
  if (bytes.size() < sizeof(FormatOne) || bytes.size() % sizeof(double) != 0) return false;
  FormatOne header;
  std::memcpy(&header, bytes.data(), sizeof header);
  bytes.remove_prefix(sizeof header);
  message.set_model(header.model, sizeof header.model);
  message.set_filtered(header.filtered != 0);
  if (header.max_lag_steps != -1) message.set_max_lag_steps(header.max_lag_steps);
  message.set_settled_steps(header.settled_steps);
  message.set_last_settled_state(header.last_settled_state);
  message.set_steps_received(header.steps_received);
  message.set_leader_score_high(header.leader_score[0]);
  message.set_leader_score_low(header.leader_score[1]);
  message.mutable_filter()->Resize(static_cast<int>(bytes.size() / sizeof(double)), 0);
  bytes.copy(reinterpret_cast<char*>(message.mutable_filter()->mutable_data()), bytes.size());
  return true;
}

std::string ModelTag(std::string_view digest) {
  return std::string(digest.substr(digest.size() - std::min(digest.size(), kModelTagBytes)));
}

std::string Checksum(std::string_view bytes) { return Sha256(bytes).substr(0, kChecksumBytes); }

absl::Status BadCheckpoint(const std::string& cause) {
  return WithReason(absl::InvalidArgumentError("resume_from.checkpoint " + cause),
                    "BAD_CHECKPOINT");
}

absl::Status Parse(std::string_view sealed, Checkpoint& message) {
  const auto damaged = [] {
    return BadCheckpoint("is damaged; send the bytes just as they came in resume_point");
  };
  constexpr size_t kLargestReply = size_t{4} << 20;
  if (sealed.size() <= kChecksumBytes || sealed.size() > kLargestReply) return damaged();
  const std::string_view bytes = sealed.substr(0, sealed.size() - kChecksumBytes);
  if (!sealed.ends_with(Checksum(bytes))) return damaged();
  if (bytes[0] == FormatOne::kFormat) {
    return ParseFormatOne(bytes, message) ? absl::OkStatus() : damaged();
  }
  if (bytes[0] == kFormat) {
    if (!message.ParseFromArray(bytes.data() + 1, static_cast<int>(bytes.size() - 1))) {
      return damaged();
    }
    if (Checkpoint::GetReflection()->GetUnknownFields(message).empty()) return absl::OkStatus();
  }
  return BadCheckpoint("comes from a newer release; resume on a server that has been upgraded");
}

absl::Status CheckFits(const Checkpoint& message, int64_t step, std::string_view digest,
                       const engine::StreamOptions& options) {
  if (message.model() != ModelTag(digest)) {
    return BadCheckpoint("belongs to another model; pin the digest that the first stream reported");
  }
  const auto lag =
      message.has_max_lag_steps() ? std::optional(message.max_lag_steps()) : std::nullopt;
  if (message.filtered() != options.filtered || lag != options.max_lag_steps) {
    return BadCheckpoint(
        absl::StrFormat("belongs to a stream with other options: filtered %s, max_lag %s",
                        message.filtered() ? "on" : "off", lag ? std::to_string(*lag) : "unset"));
  }
  if (message.settled_steps() != step) {
    return BadCheckpoint(absl::StrFormat("goes on from step %d, but resume_from.step is %d",
                                         message.settled_steps(), step));
  }
  return absl::OkStatus();
}

}  // namespace

v1::ResumePoint ToResumePoint(const engine::StreamCheckpoint& checkpoint, std::string_view digest,
                              const engine::StreamOptions& options) {
  Checkpoint message;
  message.set_model(ModelTag(digest));
  message.set_filtered(options.filtered);
  if (options.max_lag_steps) message.set_max_lag_steps(*options.max_lag_steps);
  message.set_settled_steps(checkpoint.settled_steps);
  message.set_last_settled_state(checkpoint.last_settled_state);
  message.set_steps_received(checkpoint.steps_received);
  message.set_leader_score_high(checkpoint.leader_score[0]);
  message.set_leader_score_low(checkpoint.leader_score[1]);
  message.mutable_filter()->Add(checkpoint.filter.begin(), checkpoint.filter.end());
  message.mutable_row()->Add(checkpoint.row.begin(), checkpoint.row.end());
  if (checkpoint.far_since) message.set_far_since(*checkpoint.far_since);

  v1::ResumePoint point;
  point.set_step(checkpoint.settled_steps);
  std::string& bytes = *point.mutable_checkpoint();
  bytes.reserve(1 + message.ByteSizeLong() + kChecksumBytes);
  bytes += kFormat;
  message.AppendToString(&bytes);
  bytes += Checksum(bytes);
  return point;
}

absl::StatusOr<engine::StreamCheckpoint> FromResumePoint(const v1::ResumePoint& point,
                                                         std::string_view digest,
                                                         const engine::StreamOptions& options) {
  Checkpoint message;
  VITERBI_RETURN_IF_ERROR(Parse(point.checkpoint(), message));
  VITERBI_RETURN_IF_ERROR(CheckFits(message, point.step(), digest, options));
  return engine::StreamCheckpoint{
      .settled_steps = message.settled_steps(),
      .last_settled_state = message.last_settled_state(),
      .steps_received = message.steps_received(),
      .leader_score = {message.leader_score_high(), message.leader_score_low()},
      .row = {message.row().begin(), message.row().end()},
      .far_since = message.has_far_since() ? std::optional(message.far_since()) : std::nullopt,
      .filter = {message.filter().begin(), message.filter().end()}};
}

}  // namespace viterbi::convert
