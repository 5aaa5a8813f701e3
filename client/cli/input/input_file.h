#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace viterbi::cli {

// The bytes of a file or a pipe, gunzipped if need be. zlib's own gzread waits for a full buffer,
// which would stall a live feed. Use from one thread.
class InputFile {
 public:
  InputFile();
  ~InputFile();

  // "-" is stdin. Waits for the first bytes.
  absl::Status Open(const std::string& path);
  // Waits for at least a byte and returns their number, or 0 at the end.
  absl::StatusOr<size_t> Read(std::span<char> out);
  // Whether input is at hand, or comes within `time`.
  bool ReadyWithin(std::chrono::milliseconds time) const;

  // Before gunzipping.
  int64_t bytes_read() const { return bytes_read_; }

 private:
  absl::StatusOr<size_t> ReadRaw(std::span<char> out);
  absl::StatusOr<size_t> Inflate(std::span<char> out);

  int descriptor_ = -1;
  int64_t bytes_read_ = 0;
  std::vector<char> raw_;
  // The part of `raw_` that is still to be passed on.
  std::span<char> unused_;
  struct Gzip;
  std::unique_ptr<Gzip> gzip_;
};

}  // namespace viterbi::cli
