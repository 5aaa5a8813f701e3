#pragma once

#include <cstddef>
#include <utility>

#include "absl/status/status.h"
#include "server/engine/errors.h"
#include "server/engine/memory_meter.h"

namespace viterbi::convert {

// Bytes taken from a meter, and given back on destruction. A null meter never refuses.
class Reservation {
 public:
  explicit Reservation(engine::MemoryMeter* meter = nullptr) : meter_(meter) {}
  Reservation(Reservation&& other) noexcept
      : meter_(other.meter_), bytes_(std::exchange(other.bytes_, 0)) {}
  Reservation& operator=(Reservation&& other) noexcept {
    std::swap(meter_, other.meter_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Reservation() {
    if (meter_ != nullptr && bytes_ > 0) meter_->GiveBack(bytes_);
  }

  // A refusal changes nothing.
  absl::Status Resize(size_t bytes) {
    if (meter_ != nullptr && bytes > bytes_) VITERBI_RETURN_IF_ERROR(meter_->Take(bytes - bytes_));
    if (meter_ != nullptr && bytes < bytes_) meter_->GiveBack(bytes_ - bytes);
    bytes_ = bytes;
    return absl::OkStatus();
  }
  absl::Status Grow(size_t bytes) { return Resize(bytes_ + bytes); }

  size_t bytes() const { return bytes_; }

 private:
  engine::MemoryMeter* meter_;
  size_t bytes_ = 0;
};

}  // namespace viterbi::convert
