#include "client/cli/input/input_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "common/status_macros.h"

namespace viterbi::cli {
namespace {

constexpr size_t kRawBytes = 128 << 10;

absl::Status Unreadable(const std::string& why) { return absl::InvalidArgumentError(why); }

bool AwaitInput(int descriptor, int timeout_ms) {
  pollfd input = {descriptor, POLLIN, 0};
  return poll(&input, 1, timeout_ms) != 0;
}

}  // namespace

struct InputFile::Gzip {
  // Called between members: bgzip and `cat a.gz b.gz` write many.
  void Expect() {
    header = {};
    header.extra = extra;
    header.extra_max = sizeof(extra);
    inflateGetHeader(&stream, &header);
  }

  z_stream stream = {};
  gz_header header = {};
  Bytef extra[2] = {};
  bool inside_member = false;
  // bgzip marks its members "BC", and ends a file with an empty one.
  bool more_promised = false;
};

InputFile::InputFile() : raw_(kRawBytes) {}

InputFile::~InputFile() {
  if (gzip_) inflateEnd(&gzip_->stream);
  if (descriptor_ > STDIN_FILENO) close(descriptor_);
}

absl::Status InputFile::Open(const std::string& path) {
  descriptor_ = path == "-" ? STDIN_FILENO : open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor_ < 0) return Unreadable(std::strerror(errno));
  VITERBI_ASSIGN_OR_RETURN(const size_t size, ReadRaw(raw_));
  unused_ = {raw_.data(), size};
  // No text or .npy file starts with this control character.
  if (size == 0 || raw_[0] != '\x1f') return absl::OkStatus();
  gzip_ = std::make_unique<Gzip>();
  if (inflateInit2(&gzip_->stream, MAX_WBITS + 16) != Z_OK)
    return absl::InternalError("zlib did not start");
  gzip_->Expect();
  return absl::OkStatus();
}

absl::StatusOr<size_t> InputFile::Read(std::span<char> out) {
  if (gzip_) return Inflate(out);
  if (unused_.empty()) return ReadRaw(out);
  const size_t size = std::min(unused_.size(), out.size());
  std::ranges::copy(unused_.first(size), out.begin());
  unused_ = unused_.subspan(size);
  return size;
}

bool InputFile::ReadyWithin(std::chrono::milliseconds time) const {
  return !unused_.empty() || AwaitInput(descriptor_, std::max<int>(time.count(), 0));
}

absl::StatusOr<size_t> InputFile::ReadRaw(std::span<char> out) {
  while (true) {
    const ssize_t size = read(descriptor_, out.data(), out.size());
    if (size >= 0) {
      bytes_read_ += size;
      return size;
    }
    if (errno != EAGAIN && errno != EINTR) return Unreadable(std::strerror(errno));
    AwaitInput(descriptor_, -1);
  }
}

absl::StatusOr<size_t> InputFile::Inflate(std::span<char> out) {
  Gzip& gzip = *gzip_;
  z_stream& stream = gzip.stream;
  stream.next_out = reinterpret_cast<Bytef*>(out.data());
  stream.avail_out = out.size();
  while (true) {
    // Tapes and some uploads pad a file with zeros.
    while (!gzip.inside_member && !unused_.empty() && unused_[0] == 0) unused_ = unused_.subspan(1);
    gzip.inside_member |= !unused_.empty();
    stream.next_in = reinterpret_cast<Bytef*>(unused_.data());
    stream.avail_in = unused_.size();
    const int result = inflate(&stream, Z_SYNC_FLUSH);
    unused_ = unused_.last(stream.avail_in);
    if (result == Z_STREAM_END) {
      gzip.inside_member = false;
      gzip.more_promised = stream.total_out > 0 && gzip.header.extra_len >= 2 &&
                           std::memcmp(gzip.extra, "BC", 2) == 0;
      inflateReset(&stream);
      gzip.Expect();
    } else if (result != Z_OK && result != Z_BUF_ERROR) {
      return Unreadable(fmt::format("the gzip data is damaged ({})",
                                    stream.msg != nullptr ? stream.msg : zError(result)));
    }
    if (stream.avail_out < out.size()) return out.size() - stream.avail_out;
    if (!unused_.empty()) continue;
    VITERBI_ASSIGN_OR_RETURN(const size_t size, ReadRaw(raw_));
    if (size == 0 && (gzip.inside_member || gzip.more_promised))
      return Unreadable("the gzip data is cut short");
    if (size == 0) return size;
    unused_ = {raw_.data(), size};
  }
}

}  // namespace viterbi::cli
