#include "server/service/errors.h"

#include "absl/strings/str_format.h"
#include "server/base/status.h"
#include "server/convert/status.h"
#include "server/jobs/memory_account.h"

namespace viterbi::service {

v1::Error Describe(const absl::Status& status) {
  v1::Error error = convert::ToError(status);
  if (error.reason() == jobs::kMemoryFull) error.set_retryable(true);
  return error;
}

absl::Status LimitError(const std::string& message, const char* reason) {
  return WithReason(absl::ResourceExhaustedError(message), reason);
}

absl::Status OverloadError(const std::string& message, const char* reason) {
  return convert::MarkRetryable(LimitError(message + "; try again later", reason));
}

absl::Status MessageTooLarge(size_t bytes, const ServerOptions& options) {
  const bool by_memory = options.max_message_bytes == options.max_memory_bytes / 3;
  return LimitError(
      absl::StrFormat("the message holds %d bytes or more, over the limit of %s "
                      "(--max-message-size%s); raise that, or send long input as a stream",
                      bytes, jobs::FormatBytes(options.max_message_bytes),
                      by_memory ? ", at most 1/3 of --max-memory" : ""),
      "MESSAGE_TOO_LARGE");
}

absl::Status RequestError(const std::string& message) {
  return WithReason(absl::InvalidArgumentError(message), "BAD_REQUEST");
}

absl::Status DrainingError() {
  return WithReason(
      absl::UnavailableError("the server is shutting down; try again, or try another replica"),
      "DRAINING");
}

}  // namespace viterbi::service
