#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cli/input/input_file.h"

namespace viterbi::cli {

// A sliding window on a file or a pipe, as bytes or as lines. Never waits for more than it needs,
// so a live feed is seen as it arrives. Use from one thread.
class Source {
 public:
  enum class Got { kLine, kStalled, kEnd };

  // "-" is stdin. Waits for the first bytes.
  static absl::StatusOr<std::unique_ptr<Source>> Open(const std::string& path);

  // Valid until the next Fill.
  std::string_view buffered() const { return {buffer_.data() + begin_, end_ - begin_}; }
  void Consume(size_t bytes) { begin_ += bytes; }
  // Waits for more bytes. False at the end of the input or on a failure: see status().
  bool Fill();
  bool FillTo(size_t bytes);
  // Whether Fill would keep input that is already here waiting for more than a moment.
  bool Stalled();
  // Fill calls this before it waits on a stalled input.
  void set_before_waiting(std::function<void()> call) { before_waiting_ = std::move(call); }

  // From here on every line, the last one too, ends in '\n' alone, and a byte-order mark is gone.
  void BeginText();
  // Consumes a line. Gives kStalled instead of waiting only if `may_stall`.
  Got NextLine(std::string_view& line, bool may_stall) {
    const char* start = buffer_.data() + begin_;
    const void* newline = std::memchr(start, '\n', std::min(end_ - begin_, kMaxLineBytes + 1));
    if (newline == nullptr) return AwaitLine(line, may_stall);
    line = {start, static_cast<const char*>(newline)};
    begin_ += line.size() + 1;
    ++lines_read_;
    return Got::kLine;
  }
  // Consumes lines until `count` have been read in all.
  void SkipTo(int64_t count);
  // For callers that consume a line by themselves.
  void CountLine() { ++lines_read_; }
  int64_t lines_read() const { return lines_read_; }

  // The next lines, unconsumed: `min_lines` if the input has them, and up to 200 more if at hand.
  // One that is longer than `max_line_bytes` is cut short and is the last.
  std::vector<std::string_view> Sample(size_t min_lines, size_t max_line_bytes);

  const absl::Status& status() const { return status_; }
  // In lower case, and but for ".gz".
  const std::string& extension() const { return extension_; }
  bool has_table_extension() const { return extension_ == ".csv" || extension_ == ".tsv"; }
  const InputFile& file() const { return file_; }

  static constexpr size_t kMaxLineBytes = 64 << 20;

 private:
  Source() = default;
  Got AwaitLine(std::string_view& line, bool may_stall);
  void NormalizeText(size_t from);

  InputFile file_;
  std::string extension_;
  absl::Status status_;
  bool ended_ = false;
  std::function<void()> before_waiting_;
  std::chrono::steady_clock::time_point last_stall_ = std::chrono::steady_clock::now();

  std::vector<char> buffer_;
  size_t begin_ = 0;
  size_t end_ = 0;

  bool text_ = false;
  char last_byte_ = '\n';
  int64_t lines_read_ = 0;
};

// A file's name without its folders and ".gz", or "stdin" for "-".
std::filesystem::path NameOf(const std::string& path);
// "PATH: message", or "stdin: message" for "-".
absl::Status InFile(const std::string& path, const absl::Status& status);
// "line N: message".
absl::Status AtLine(int64_t line, std::string_view message);

}  // namespace viterbi::cli
