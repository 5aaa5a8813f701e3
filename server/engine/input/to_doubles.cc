#include "server/engine/input/to_doubles.h"

#include <cstring>
#include <limits>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/engine/input/to_doubles.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "server/engine/numeric/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace viterbi::engine::HWY_NAMESPACE {

constexpr double kMissing = std::numeric_limits<double>::quiet_NaN();

template <class T>
HWY_INLINE T ElementAt(const void* data, size_t index) {
  T element;
  std::memcpy(&element, static_cast<const std::byte*>(data) + index * sizeof(T), sizeof(T));
  return element;
}

// Reads `view` as if it lay at `data`, and writes every kStride-th entry of `values`.
template <class T, int kStride>
HWY_NOINLINE void Convert(const ObservationView& view, const void* data, int columns,
                          double* HWY_RESTRICT values) {
  const size_t count = view.steps * columns;
  const bool marks_missing = std::is_integral_v<T> && view.largest_is_missing;
  constexpr T kMark = std::numeric_limits<T>::max();
  if (!view.column_map.empty()) {
    for (int64_t step = 0; step < view.steps; ++step) {
      for (const int32_t column : view.column_map) {
        *values = kMissing;
        if (column != ObservationView::kAbsentColumn) {
          const T element = ElementAt<T>(data, step * view.columns + column);
          if (!marks_missing || element != kMark) *values = element;
        }
        values += kStride;
      }
    }
    return;
  }
#pragma GCC unroll 4
  for (size_t i = 0; i < count; ++i) values[i * kStride] = ElementAt<T>(data, i);
  if (!marks_missing) return;
  for (size_t i = 0; i < count; ++i) {
    if (ElementAt<T>(data, i) == kMark) values[i * kStride] = kMissing;
  }
}

template <int kStride>
void ConvertAnyType(const ObservationView& view, const void* data, int columns, double* values) {
  // In ElementType's order.
  static constexpr decltype(&Convert<double, kStride>) kByType[] = {
      Convert<uint8_t, kStride>,  Convert<int8_t, kStride>,   Convert<uint16_t, kStride>,
      Convert<int16_t, kStride>,  Convert<uint32_t, kStride>, Convert<int32_t, kStride>,
      Convert<uint64_t, kStride>, Convert<int64_t, kStride>,  Convert<float, kStride>,
      Convert<double, kStride>};
  kByType[static_cast<int>(view.type)](view, data, columns, values);
}

void LoadRows(const ObservationView& view, int columns, double* values) {
  ConvertAnyType<1>(view, view.data, columns, values);
}

// The usual case, at a third of the cost: true only if every value is inside and finite.
template <bool kWholeNumbers>
HWY_INLINE bool AllOrdinary(const double* values, size_t count, const Domain& domain) {
  const Vec lowest = Splat(domain.lowest), highest = Splat(domain.highest);
  Vec excess = Splat(0);
  // The padding is inside most domains too. Where it is not, the full check follows.
  for (size_t i = 0; i < count; i += kLanes) {
    const Vec value = Read(values + i);
    const Vec nearest = hn::Min(hn::Max(kWholeNumbers ? hn::Floor(value) : value, lowest), highest);
    excess = hn::Or(excess, value - nearest);
  }
  return hn::AllTrue(kWords, hn::BitCast(kWords, excess) == hn::Zero(kWords));
}

Screening Screen(const double* values, size_t count, const Domain& domain) {
  if (domain.whole_numbers ? AllOrdinary<true>(values, count, domain)
                           : AllOrdinary<false>(values, count, domain))
    return {};
  const Vec lowest = Splat(domain.lowest), highest = Splat(domain.highest);
  const bool whole_numbers = domain.whole_numbers;
  // All comparisons with NaN are false, so it is neither inside nor outside.
  Mask missing = hn::FirstN(kDoubles, 0), outside = missing;
  for (size_t i = 0; i < count; i += kLanes) {
    Vec value = Read(values + i);
    if (HWY_UNLIKELY(count - i < kLanes)) {
      value = hn::IfThenElse(hn::FirstN(kDoubles, count - i), value, highest);
    }
    const Vec floor = whole_numbers ? hn::Floor(value) : value;
    missing = hn::Or(missing, hn::IsNaN(value));
    outside = hn::Or(outside, hn::Or(value<lowest, value> hn::Min(floor, highest)));
  }
  return {Any(missing), Any(outside) || (Any(missing) && !domain.may_be_missing)};
}

// Symbols and counts come as small unsigned integers. This reads 64 bits of each lane at a time,
// and peels the elements off all lanes at once. Returns the largest.
template <class T>
double UnpackLanes(const ObservationView& view, const LaneStarts& starts, size_t count,
                   double* values) {
  constexpr size_t kPerWord = sizeof(uint64_t) / sizeof(T);
  // Each word waits where its first element will go.
  for (int lane = 0; lane < kGroup; ++lane) {
    const void* from = view.row(starts[lane]);
    for (size_t i = 0; i < count / kPerWord; ++i)
      values[i * kPerWord * kGroup + lane] = ElementAt<double>(from, i);
  }
  const Vec element = hn::BitCast(kDoubles, hn::Set(kWords, std::numeric_limits<T>::max()));
  Vec largest = Splat(0);
  for (size_t i = 0; i < count; i += kPerWord) {
    for (int lane = 0; lane < kGroup; lane += kLanes) {
      auto word = hn::BitCast(kWords, Read(values + i * kGroup + lane));
      Vec largest_here = Splat(0);
#pragma GCC unroll 8
      for (size_t part = 0; part < kPerWord; ++part, word = hn::ShiftRight<8 * sizeof(T)>(word)) {
        // In the low bits of 2^52, a whole number is its own mantissa.
        const Vec value =
            hn::OrAnd(Splat(0x1p52), hn::BitCast(kDoubles, word), element) - Splat(0x1p52);
        Write(value, values + (i + part) * kGroup + lane);
        largest_here = hn::Max(largest_here, value);
      }
      largest = hn::Max(largest, largest_here);
    }
  }
  return Largest(largest);
}

Screening LoadLanes(const ObservationView& view, const LaneStarts& starts, int columns,
                    const Domain& domain, double* values) {
  const size_t count = view.steps * columns;
  const bool bytes = view.type == ElementType::kUint8;
  if ((bytes || view.type == ElementType::kUint16) && view.column_map.empty() &&
      domain.lowest <= 0 && view.steps * view.row_bytes() % sizeof(uint64_t) == 0) {
    const double largest = bytes ? UnpackLanes<uint8_t>(view, starts, count, values)
                                 : UnpackLanes<uint16_t>(view, starts, count, values);
    const bool marked = view.largest_is_missing && largest == (bytes ? UINT8_MAX : UINT16_MAX);
    if (!marked) return {.any_outside = largest > domain.highest};
  }
  for (int lane = 0; lane < kGroup; ++lane) {
    ConvertAnyType<kGroup>(view, view.row(starts[lane]), columns, values + lane);
  }
  return HWY_NAMESPACE::Screen(values, count * kGroup, domain);
}

}  // namespace viterbi::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace viterbi::engine {

HWY_EXPORT(LoadRows);
HWY_EXPORT(LoadLanes);
HWY_EXPORT(Screen);

void LoadRows(const ObservationView& view, int columns, double* values) {
  HWY_DYNAMIC_DISPATCH(LoadRows)(view, columns, values);
}

Screening LoadLanes(const ObservationView& view, const LaneStarts& starts, int columns,
                    const Domain& domain, double* values) {
  return HWY_DYNAMIC_DISPATCH(LoadLanes)(view, starts, columns, domain, values);
}

Screening Screen(const double* values, size_t count, const Domain& domain) {
  return HWY_DYNAMIC_DISPATCH(Screen)(values, count, domain);
}

}  // namespace viterbi::engine
#endif
