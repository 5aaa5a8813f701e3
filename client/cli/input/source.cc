#include "client/cli/input/source.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "common/status_macros.h"
#include "common/text.h"

namespace viterbi::cli {
namespace {

constexpr size_t kReadBytes = 128 << 10;
constexpr size_t kSampleBytes = 1 << 20;
constexpr size_t kSampleLines = 200;
// Long enough for `zcat` to refill the pipe, short enough for a live feed.
constexpr std::chrono::milliseconds kPatience(5);

}  // namespace

absl::StatusOr<std::unique_ptr<Source>> Source::Open(const std::string& path) {
  std::unique_ptr<Source> source(new Source);
  VITERBI_RETURN_IF_ERROR(source->file_.Open(path));
  source->extension_ = absl::AsciiStrToLower(NameOf(path).extension().string());
  const bool filled = source->Fill();
  VITERBI_RETURN_IF_ERROR(source->status_);
  // What a failed download or a failed command before a pipe leaves.
  if (!filled) return absl::InvalidArgumentError("it is empty");
  return source;
}

bool Source::Fill() {
  if (ended_ || !status_.ok()) return false;
  if (before_waiting_ && Stalled()) before_waiting_();
  if (buffer_.size() - end_ < kReadBytes) {
    buffer_.erase(buffer_.begin(), buffer_.begin() + begin_);
    end_ -= std::exchange(begin_, 0);
    buffer_.resize(end_ + 2 * kReadBytes);
  }
  const absl::StatusOr<size_t> size = file_.Read({buffer_.data() + end_, kReadBytes});
  status_ = size.status();
  if (!status_.ok()) return false;
  const size_t from = std::exchange(end_, end_ + *size);
  ended_ = *size == 0;
  if (text_) NormalizeText(from);
  return status_.ok() && (!ended_ || end_ > from);
}

bool Source::FillTo(size_t bytes) {
  while (end_ - begin_ < bytes) {
    if (!Fill()) return false;
  }
  return true;
}

bool Source::Stalled() {
  if (ended_) return false;
  using std::chrono::steady_clock;
  const auto left =
      std::chrono::ceil<std::chrono::milliseconds>(last_stall_ + kPatience - steady_clock::now());
  if (file_.ReadyWithin(left)) return false;
  last_stall_ = steady_clock::now();
  return true;
}

void Source::BeginText() {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (buffered().starts_with(kByteOrderMark[0])) FillTo(kByteOrderMark.size());
  if (buffered().starts_with(kByteOrderMark)) Consume(kByteOrderMark.size());
  text_ = true;
  NormalizeText(begin_);
}

void Source::NormalizeText(size_t from) {
  const std::string_view fresh(buffer_.data() + from, end_ - from);
  if (const size_t zero = fresh.find('\0'); zero != std::string_view::npos) {
    const int64_t line =
        lines_read_ + 1 + std::count(&buffer_[begin_], &buffer_[from + zero], '\n');
    status_ =
        AtLine(line, "a NUL byte: this is a binary or UTF-16 file. Save it as UTF-8 text or .npy");
    end_ = from;
    return;
  }
  if (last_byte_ == '\r' || fresh.find('\r') != std::string_view::npos) {
    end_ = from;
    for (const char byte : fresh) {
      if (byte != '\n' || last_byte_ != '\r') buffer_[end_++] = byte == '\r' ? '\n' : byte;
      last_byte_ = byte;
    }
  } else if (!fresh.empty()) {
    last_byte_ = fresh.back();
  }
  if (ended_ && last_byte_ != '\n' && last_byte_ != '\r') buffer_[end_++] = last_byte_ = '\n';
}

Source::Got Source::AwaitLine(std::string_view& line, bool may_stall) {
  size_t length = 0;
  do {
    length = std::min(buffered().find('\n', length), buffered().size());
    if (length > kMaxLineBytes) {
      status_ = AtLine(lines_read_ + 1, fmt::format("longer than {} MiB", kMaxLineBytes >> 20));
      return Got::kEnd;
    }
    if (length < buffered().size()) return NextLine(line, may_stall);
    if (may_stall && Stalled()) return Got::kStalled;
  } while (Fill());
  return Got::kEnd;
}

void Source::SkipTo(int64_t count) {
  std::string_view line;
  while (lines_read_ < count && NextLine(line, /*may_stall=*/false) == Got::kLine) {
  }
}

std::vector<std::string_view> Source::Sample(size_t min_lines, size_t max_line_bytes) {
  std::vector<size_t> ends;
  size_t searched = 0;
  while (ends.size() < min_lines + (searched < kSampleBytes ? kSampleLines : 8)) {
    const size_t start = ends.empty() ? 0 : ends.back() + 1;
    const size_t newline = buffered().find('\n', searched);
    searched = std::min(newline, buffered().size());
    if (searched - start > max_line_bytes) {
      ends.push_back(start + max_line_bytes);
      break;
    }
    if (newline != std::string_view::npos) {
      ends.push_back(searched++);
      continue;
    }
    if ((ends.size() >= min_lines && Stalled()) || !Fill()) break;
  }
  std::vector<std::string_view> lines;
  for (size_t start = 0; const size_t end : ends) {
    lines.push_back(buffered().substr(start, end - start));
    start = end + 1;
  }
  return lines;
}

std::filesystem::path NameOf(const std::string& path) {
  const std::filesystem::path name = std::filesystem::path(path == "-" ? "stdin" : path).filename();
  return absl::AsciiStrToLower(name.extension().string()) == ".gz" ? name.stem() : name;
}

absl::Status InFile(const std::string& path, const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(), fmt::format("{}: {}", path == "-" ? "stdin" : path, MessageOf(status))};
}

absl::Status AtLine(int64_t line, std::string_view message) {
  return absl::InvalidArgumentError(fmt::format("line {}: {}", line, message));
}

}  // namespace viterbi::cli
