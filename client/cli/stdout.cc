#include "client/cli/stdout.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "common/text.h"

namespace viterbi::cli {
namespace {

absl::Status CannotWrite(const std::string& what) {
  return absl::DataLossError("cannot write " + what + ": " + std::strerror(errno));
}

}  // namespace

Output::~Output() {
  if (!partial_path_.empty()) unlink(partial_path_.c_str());
}

absl::Status Output::Open(const std::string& path) {
  struct stat old = {};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {  // A device or a pipe must stay what it is.
    descriptor_ = open(path.c_str(), O_WRONLY | O_CLOEXEC);
    return descriptor_ < 0 ? CannotWrite(path) : absl::OkStatus();
  }
  if (exists && access(path.c_str(), W_OK) != 0) return CannotWrite(path);
  std::error_code ignored;
  path_ = exists ? std::filesystem::canonical(path, ignored).string() : path;
  const std::string partial = path_ + ".partial";
  unlink(partial.c_str());
  descriptor_ =
      open(partial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, exists ? old.st_mode : 0666);
  if (descriptor_ < 0) return CannotWrite(path);
  partial_path_ = partial;
  return absl::OkStatus();
}

absl::Status Output::Finish() {
  if (!Flush().ok() || partial_path_.empty()) return status_;
  if (close(descriptor_) != 0 || rename(partial_path_.c_str(), path_.c_str()) != 0)
    return CannotWrite(path_);
  partial_path_.clear();
  return absl::OkStatus();
}

absl::Status Output::Flush() {
  for (size_t done = 0; done < size_ && status_.ok();) {
    const ssize_t written = write(descriptor_, buffer_.data() + done, size_ - done);
    if (written >= 0) {
      done += written;
    } else if (errno == EAGAIN) {
      pollfd output = {descriptor_, POLLOUT, 0};
      poll(&output, 1, -1);
    } else if (errno != EINTR) {
      status_ = CannotWrite("the output");
    }
  }
  size_ = 0;
  return status_;
}

void Output::MakeRoom(size_t bytes) {
  Flush().IgnoreError();  // The next Flush reports it.
  if (buffer_.size() < bytes) buffer_.resize(bytes);
}

absl::Status Print(std::string_view text) {
  Output out;
  return (out << text).Flush();
}

void Tell(std::string_view message) {
  // A progress bar may be on the line.
  std::fprintf(stderr, "%sviterbi: %s\n", isatty(STDERR_FILENO) != 0 ? "\r\x1b[K" : "",
               EscapeMessage(message).c_str());
}

}  // namespace viterbi::cli
