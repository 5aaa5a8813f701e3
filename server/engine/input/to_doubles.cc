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

// Adds what it finds in the vectors load(0), load(stride) and so on, below `end`.
template <class Load>
HWY_INLINE void ScreenVectors(size_t end, size_t stride, const Load& load, const Domain& domain,
                              Screening& found) {
  const Vec lowest = Splat(domain.lowest), highest = Splat(domain.highest);
  const bool whole_numbers = domain.whole_numbers;
  // All comparisons with NaN are false, so it is neither inside nor outside.
  Mask missing = hn::FirstN(kDoubles, 0), outside = missing;
  for (size_t i = 0; i < end; i += stride) {
    const Vec value = load(i);
    const Vec floor = whole_numbers ? hn::Floor(value) : value;
    missing = hn::Or(missing, hn::IsNaN(value));
    outside =
        hn::Or(outside, hn::Or(hn::Lt(value, lowest), hn::Gt(value, hn::Min(floor, highest))));
  }
  found.any_missing |= Any(missing);
  found.any_outside |= Any(outside) || (Any(missing) && !domain.may_be_missing);
}

Screening ScreenAlike(const double* values, size_t count, const Domain& domain) {
  Screening found;
  if (domain.whole_numbers ? AllOrdinary<true>(values, count, domain)
                           : AllOrdinary<false>(values, count, domain)) {
    return found;
  }
  const auto load = [&](size_t i) HWY_ATTR {
    if (HWY_LIKELY(count - i >= kLanes)) return Read(values + i);
    return hn::IfThenElse(hn::FirstN(kDoubles, count - i), Read(values + i), Splat(domain.highest));
  };
  ScreenVectors(count, kLanes, load, domain, found);
  return found;
}

// Checks values[step][column][kWidth], where kWidth is 1 or kGroup.
template <int kWidth>
Screening ScreenColumns(const double* values, size_t count, std::span<const Domain> domains) {
  if (domains.size() == 1) return ScreenAlike(values, count, domains[0]);
  Screening found;
  for (size_t first = 0; first < domains.size() * kWidth; first += std::min(kWidth, kLanes)) {
    const auto load = [&](size_t i) HWY_ATTR {
      return kWidth == 1 ? Splat(values[first + i]) : Read(values + first + i);
    };
    ScreenVectors(count, domains.size() * kWidth, load, domains[first / kWidth], found);
  }
  return found;
}

Screening Screen(const double* values, size_t count, std::span<const Domain> domains) {
  return ScreenColumns<1>(values, count, domains);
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
                    std::span<const Domain> domains, double* values) {
  const size_t count = view.steps * columns;
  const bool bytes = view.type == ElementType::kUint8;
  if ((bytes || view.type == ElementType::kUint16) && view.column_map.empty() &&
      view.steps * view.row_bytes() % sizeof(uint64_t) == 0) {
    const double largest = bytes ? UnpackLanes<uint8_t>(view, starts, count, values)
                                 : UnpackLanes<uint16_t>(view, starts, count, values);
    const bool marked = view.largest_is_missing && largest == (bytes ? UINT8_MAX : UINT16_MAX);
    if (!marked && domains.size() == 1 && domains[0].lowest <= 0) {
      return {.any_outside = largest > domains[0].highest};
    }
    if (!marked) return ScreenColumns<kGroup>(values, count * kGroup, domains);
  }
  for (int lane = 0; lane < kGroup; ++lane) {
    ConvertAnyType<kGroup>(view, view.row(starts[lane]), columns, values + lane);
  }
  return ScreenColumns<kGroup>(values, count * kGroup, domains);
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
                    std::span<const Domain> domains, double* values) {
  return HWY_DYNAMIC_DISPATCH(LoadLanes)(view, starts, columns, domains, values);
}

Screening Screen(const double* values, size_t count, std::span<const Domain> domains) {
  return HWY_DYNAMIC_DISPATCH(Screen)(values, count, domains);
}

}  // namespace viterbi::engine
#endif
