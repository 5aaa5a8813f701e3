#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>

#include "absl/status/status.h"
#include "server/base/status.h"

namespace viterbi {

// Where a decoder asks before its memory grows: results, trellis and scratch. It gives everything
// back when it is destroyed. Calls may come from several threads at once.
class MemoryMeter {
 public:
  virtual ~MemoryMeter() = default;

  // A refusal takes nothing. It fails the decode, and reaches its caller unchanged.
  virtual absl::Status Take(size_t bytes) = 0;
  virtual void GiveBack(size_t bytes) = 0;
};

// Bytes taken from a meter, and given back on destruction. A null meter never refuses, and a
// refusal changes nothing.
class Reservation {
 public:
  explicit Reservation(MemoryMeter* meter = nullptr) : meter_(meter) {}
  Reservation(Reservation&& other) noexcept
      : meter_(other.meter_), bytes_(std::exchange(other.bytes_, 0)) {}
  Reservation& operator=(Reservation&& other) noexcept {
    std::swap(meter_, other.meter_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Reservation() { ShrinkTo(0); }

  absl::Status GrowTo(size_t bytes) {
    if (bytes <= bytes_) return absl::OkStatus();
    if (meter_) VITERBI_RETURN_IF_ERROR(meter_->Take(bytes - bytes_));
    bytes_ = bytes;
    return absl::OkStatus();
  }

  void ShrinkTo(size_t bytes) {
    if (bytes >= bytes_) return;
    if (meter_) meter_->GiveBack(bytes_ - bytes);
    bytes_ = bytes;
  }

  absl::Status Grow(size_t bytes) { return GrowTo(bytes_ + bytes); }

  absl::Status Resize(size_t bytes) {
    ShrinkTo(bytes);
    return GrowTo(bytes);
  }

  // Makes room for `count` elements in the one vector that this reservation pays for.
  template <class Vector>
  absl::Status Reserve(Vector& vector, size_t count) {
    if (count <= vector.capacity()) return absl::OkStatus();
    // Only a vector that is being filled needs room to spare.
    if (!vector.empty()) count = std::max(count, vector.capacity() * 3 / 2);
    VITERBI_RETURN_IF_ERROR(GrowTo(count * sizeof(typename Vector::value_type)));
    vector.reserve(count);
    return absl::OkStatus();
  }

  size_t bytes() const { return bytes_; }

 private:
  MemoryMeter* meter_;
  size_t bytes_ = 0;
};

}  // namespace viterbi
