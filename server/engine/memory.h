#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "server/engine/aligned.h"
#include "server/engine/errors.h"
#include "server/engine/memory_meter.h"
#include "server/engine/task.h"

namespace viterbi::engine {

// Some bytes counted on a meter, which may be null.
class Reservation {
 public:
  explicit Reservation(MemoryMeter* meter) : meter_(meter) {}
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

// Metered, aligned, uninitialised memory.
template <class T>
class Buffer {
 public:
  explicit Buffer(MemoryMeter* meter) : reservation_(meter) {}

  // Growing loses the contents.
  absl::Status Fit(size_t count) {
    if (count <= size()) return absl::OkStatus();
    VITERBI_RETURN_IF_ERROR(reservation_.GrowTo(count * sizeof(T)));
    data_.reset();
    data_.reset(GroupAllocator<T>().allocate(count));
    return absl::OkStatus();
  }

  void Release() {
    data_.reset();
    reservation_.ShrinkTo(0);
  }

  T* data() const { return data_.get(); }
  T& operator[](size_t index) const { return data()[index]; }
  size_t size() const { return reservation_.bytes() / sizeof(T); }

 private:
  struct Free {
    void operator()(T* data) const { GroupAllocator<T>().deallocate(data, 0); }
  };

  Reservation reservation_;
  std::unique_ptr<T, Free> data_;
};

// Grows `vector`, whose memory `reservation` pays for, a slice at a time: touching fresh pages is
// slow.
template <class T>
Task GrowInSlices(std::vector<T>& vector, size_t size, Reservation& reservation, Pace& pace) {
  co_await reservation.Reserve(vector, size);
  constexpr double kNanosEach = 0.25 * sizeof(T);
  while (vector.size() < size) {
    const size_t count = std::min<size_t>(size - vector.size(), Pace::PerSlice(kNanosEach));
    vector.resize(vector.size() + count);
    co_await pace.Spend(count * kNanosEach);
  }
}

}  // namespace viterbi::engine
