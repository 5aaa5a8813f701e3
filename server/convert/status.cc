#include "server/convert/status.h"

#include "absl/strings/cord.h"
#include "absl/strings/str_format.h"
#include "common/text.h"
#include "server/base/status.h"

namespace viterbi::convert {
namespace {

constexpr char kRetryableKey[] = "viterbi/retryable";
constexpr size_t kMessageBytes = 2000;
constexpr size_t kQuotedBytes = 80;

// Valid UTF-8 on one line, of at most `limit` bytes.
std::string Printable(std::string_view text, size_t limit) {
  constexpr size_t kRoomForLastCharacterAndDots = 7;
  std::string result;
  while (!text.empty() && result.size() + kRoomForLastCharacterAndDots <= limit) {
    const size_t bytes = CodePointSize(text);
    const auto first = static_cast<unsigned char>(text[0]);
    if (bytes == 0 || first < 0x20 || first == 0x7f) {
      absl::StrAppendFormat(&result, "\\x%02x", first);
      text.remove_prefix(1);
    } else {
      result += text.substr(0, bytes);
      text.remove_prefix(bytes);
    }
  }
  if (!text.empty()) result += "...";
  return result;
}

}  // namespace

v1::Error ToError(const absl::Status& status) {
  v1::Error error;
  error.set_code(static_cast<int>(status.code()));
  error.set_message(Printable({status.message().data(), status.message().size()}, kMessageBytes));
  const std::string reason = ReasonOf(status);
  error.set_reason(reason.empty() ? absl::StatusCodeToString(status.code()) : reason);
  if (const auto step = StepOf(status)) error.set_step(*step);
  error.set_retryable(absl::IsUnavailable(status) || status.GetPayload(kRetryableKey).has_value());
  return error;
}

absl::Status MarkRetryable(absl::Status status) {
  status.SetPayload(kRetryableKey, absl::Cord());
  return status;
}

std::string Quoted(std::string_view text) { return '"' + Printable(text, kQuotedBytes) + '"'; }

}  // namespace viterbi::convert
