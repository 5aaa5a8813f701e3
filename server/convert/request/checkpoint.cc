#include "server/convert/request/checkpoint.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/str_format.h"
#include "server/base/status.h"
#include "server/convert/model/digest.h"

namespace viterbi::convert {
namespace {

// A checkpoint is a Header, a float64 per state if the stream is `filtered`, and a checksum of
// both. Numbers are little-endian. Every later format must begin with a higher number in its first
// byte, and end with the same checksum.
constexpr uint8_t kFormat = 1;
constexpr size_t kChecksumBytes = 8;
constexpr int64_t kNoMaxLag = -1;

struct Header {
  uint8_t format;
  uint8_t filtered;
  uint8_t any_forced;
  uint8_t unused;
  int32_t last_settled_state;
  // The end of the model's digest.
  char model[24];
  int64_t max_lag_steps;
  int64_t settled_steps;
  int64_t steps_received;
  double leader_score[2];
};
static_assert(sizeof(Header) == 72, "The header has no padding.");

std::string_view ModelTag(std::string_view digest) {
  return digest.substr(digest.size() - std::min(digest.size(), sizeof(Header::model)));
}

std::string Checksum(std::string_view bytes) { return Sha256(bytes).substr(0, kChecksumBytes); }

absl::Status BadCheckpoint(const std::string& cause) {
  return WithReason(absl::InvalidArgumentError("resume_from.checkpoint " + cause),
                    "BAD_CHECKPOINT");
}

absl::Status CheckFits(const Header& header, int64_t step, std::string_view digest,
                       const engine::StreamOptions& options) {
  if (!std::string_view(header.model, sizeof header.model).starts_with(ModelTag(digest))) {
    return BadCheckpoint("belongs to another model; pin the digest that the first stream reported");
  }
  if (header.filtered != options.filtered ||
      header.max_lag_steps != options.max_lag_steps.value_or(kNoMaxLag)) {
    return BadCheckpoint(absl::StrFormat(
        "belongs to a stream with other options: filtered %s, max_lag %s",
        header.filtered != 0 ? "on" : "off",
        header.max_lag_steps == kNoMaxLag ? "unset" : std::to_string(header.max_lag_steps)));
  }
  if (header.settled_steps != step) {
    return BadCheckpoint(absl::StrFormat("goes on from step %d, but resume_from.step is %d",
                                         header.settled_steps, step));
  }
  return absl::OkStatus();
}

}  // namespace

v1::ResumePoint ToResumePoint(const engine::StreamCheckpoint& checkpoint, std::string_view digest,
                              const engine::StreamOptions& options) {
  Header header{.format = kFormat,
                .filtered = options.filtered,
                .any_forced = checkpoint.any_forced,
                .unused = 0,
                .last_settled_state = checkpoint.last_settled_state,
                .model = {},
                .max_lag_steps = options.max_lag_steps.value_or(kNoMaxLag),
                .settled_steps = checkpoint.settled_steps,
                .steps_received = checkpoint.steps_received,
                .leader_score = {checkpoint.leader_score[0], checkpoint.leader_score[1]}};
  ModelTag(digest).copy(header.model, sizeof header.model);

  v1::ResumePoint point;
  point.set_step(checkpoint.settled_steps);
  std::string& bytes = *point.mutable_checkpoint();
  const size_t filter_bytes = checkpoint.filter.size() * sizeof(double);
  bytes.reserve(sizeof header + filter_bytes + kChecksumBytes);
  bytes.append(reinterpret_cast<const char*>(&header), sizeof header);
  bytes.append(reinterpret_cast<const char*>(checkpoint.filter.data()), filter_bytes);
  bytes += Checksum(bytes);
  return point;
}

absl::StatusOr<engine::StreamCheckpoint> FromResumePoint(const v1::ResumePoint& point,
                                                         std::string_view digest,
                                                         const engine::StreamOptions& options) {
  const auto damaged = [] {
    return BadCheckpoint("is damaged; send the bytes just as they came in resume_point");
  };
  constexpr size_t kLargestReply = size_t{4} << 20;
  std::string_view bytes = point.checkpoint();
  if (bytes.size() <= kChecksumBytes || bytes.size() > kLargestReply) return damaged();
  bytes.remove_suffix(kChecksumBytes);
  if (!point.checkpoint().ends_with(Checksum(bytes))) return damaged();
  if (const auto format = static_cast<uint8_t>(bytes[0]); format != kFormat) {
    return BadCheckpoint(absl::StrFormat(
        "has format %d, from another release; this server reads format %d", format, kFormat));
  }
  if (bytes.size() < sizeof(Header) || bytes.size() % sizeof(double) != 0) return damaged();

  Header header;
  std::memcpy(&header, bytes.data(), sizeof header);
  bytes.remove_prefix(sizeof header);
  VITERBI_RETURN_IF_ERROR(CheckFits(header, point.step(), digest, options));
  engine::StreamCheckpoint checkpoint{
      .settled_steps = header.settled_steps,
      .last_settled_state = header.last_settled_state,
      .steps_received = header.steps_received,
      .leader_score = {header.leader_score[0], header.leader_score[1]},
      .any_forced = header.any_forced != 0,
      .filter = std::vector<double>(bytes.size() / sizeof(double))};
  bytes.copy(reinterpret_cast<char*>(checkpoint.filter.data()), bytes.size());
  return checkpoint;
}

}  // namespace viterbi::convert
