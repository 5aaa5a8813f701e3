#pragma once

#include <cstddef>
#include <new>
#include <vector>

namespace viterbi::engine {

// Data is laid out in groups of this many doubles: a whole number of vectors on every target.
inline constexpr int kGroup = 8;
inline constexpr std::align_val_t kGroupAlignment{kGroup * sizeof(double)};

// A row has a score per state, and is padded to this length with kImpossible.
constexpr int Padded(int states) { return (states + kGroup - 1) / kGroup * kGroup; }

template <class T>
struct GroupAllocator {
  using value_type = T;

  T* allocate(size_t count) {
    return static_cast<T*>(::operator new(count * sizeof(T), kGroupAlignment));
  }
  void deallocate(T* data, size_t) { ::operator delete(data, kGroupAlignment); }
  bool operator==(const GroupAllocator&) const = default;
};

using AlignedDoubles = std::vector<double, GroupAllocator<double>>;

template <class... Vectors>
size_t BytesOf(const Vectors&... vectors) {
  return ((vectors.capacity() * sizeof(typename Vectors::value_type)) + ...);
}

}  // namespace viterbi::engine
