#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "server/base/memory.h"
#include "server/base/sliced.h"
#include "server/base/status.h"
#include "server/engine/numeric/aligned.h"

namespace viterbi::engine {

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
Sliced GrowInSlices(std::vector<T>& vector, size_t size, Reservation& reservation, Pace& pace) {
  co_await reservation.Reserve(vector, size);
  constexpr double kNanosEach = 0.25 * sizeof(T);
  while (vector.size() < size) {
    const size_t count = std::min<size_t>(size - vector.size(), Pace::PerSlice(kNanosEach));
    vector.resize(vector.size() + count);
    co_await pace.Spend(count * kNanosEach);
  }
}

// A vector, with the reservation that pays for its capacity.
template <class T>
struct MeteredVector {
  explicit MeteredVector(MemoryMeter* meter) : reservation(meter) {}

  absl::Status MakeRoom(size_t more) { return reservation.Reserve(items, items.size() + more); }
  Sliced Grow(size_t more, Pace& pace) {
    return GrowInSlices(items, items.size() + more, reservation, pace);
  }
  // The meter stops counting what is taken.
  std::vector<T> Take() {
    reservation.ShrinkTo(0);
    return std::exchange(items, {});
  }
  // Takes back the vector of a result that the items were moved into, so that the next sequence
  // reuses its memory. Empties both.
  void Reclaim(std::vector<T>& lent) {
    if (items.capacity() == 0) items.swap(lent);
    items.clear();
    lent.clear();
  }
  size_t used_bytes() const { return items.size() * sizeof(T); }

  std::vector<T> items;
  Reservation reservation;
};

}  // namespace viterbi::engine
