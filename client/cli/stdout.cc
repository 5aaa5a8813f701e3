#include "client/cli/stdout.h"

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "client/cli/text.h"

namespace viterbi::cli {

absl::Status Stdout::Flush() {
  for (size_t done = 0; done < size_ && status_.ok();) {
    const ssize_t written = write(STDOUT_FILENO, buffer_.data() + done, size_ - done);
    if (written >= 0) {
      done += written;
    } else if (errno == EAGAIN) {
      pollfd output = {STDOUT_FILENO, POLLOUT, 0};
      poll(&output, 1, -1);
    } else if (errno != EINTR) {
      status_ =
          absl::DataLossError(std::string("cannot write the output: ") + std::strerror(errno));
    }
  }
  size_ = 0;
  return status_;
}

void Stdout::MakeRoom(size_t bytes) {
  Flush().IgnoreError();  // The next Flush reports it.
  if (buffer_.size() < bytes) buffer_.resize(bytes);
}

absl::Status Print(std::string_view text) {
  Stdout out;
  return (out << text).Flush();
}

void Tell(std::string_view message) {
  // A progress bar may be on the line.
  std::fprintf(stderr, "%sviterbi: %s\n", isatty(STDERR_FILENO) != 0 ? "\r\x1b[K" : "",
               EscapeMessage(message).c_str());
}

}  // namespace viterbi::cli
