#pragma once

#include <charconv>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace viterbi::cli {

// Room for any int64 or double.
inline constexpr size_t kNumberBytes = 32;

// Buffered output, by default to stdout, that reports a failed write. Nothing is written on
// destruction.
class Output {
 public:
  Output() = default;
  Output(const Output&) = delete;
  ~Output();

  // Sends the output to "PATH.partial", which replaces `path` at Finish and is removed without it.
  // So a failed run costs no earlier result.
  absl::Status Open(const std::string& path);
  absl::Status Finish();

  // Returns room for `bytes`; pass the end of what was written there to Commit.
  char* Reserve(size_t bytes) {
    if (buffer_.size() - size_ < bytes) MakeRoom(bytes);
    return buffer_.data() + size_;
  }
  void Commit(const char* end) { size_ = end - buffer_.data(); }

  Output& operator<<(std::string_view text) {
    std::memcpy(Reserve(text.size()), text.data(), text.size());
    size_ += text.size();
    return *this;
  }
  // Doubles get the fewest digits that read back as the same value.
  template <typename Number>
  requires std::is_arithmetic_v<Number> &&(!std::is_same_v<Number, char>)Output& operator<<(
      Number number) {
    char* out = Reserve(kNumberBytes);
    Commit(std::to_chars(out, out + kNumberBytes, number).ptr);
    return *this;
  }

  // Fails if this or any earlier write did.
  absl::Status Flush();

 private:
  void MakeRoom(size_t bytes);

  std::vector<char> buffer_ = std::vector<char>(64 << 10);
  size_t size_ = 0;
  absl::Status status_;
  int descriptor_ = 1;
  std::string path_;
  // Empty unless it exists.
  std::string partial_path_;
};

// Writes `text` to stdout at once.
absl::Status Print(std::string_view text);

// Writes "viterbi: MESSAGE" to stderr.
void Tell(std::string_view message);

}  // namespace viterbi::cli
