#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "absl/status/statusor.h"
#include "viterbi/v1/decode_service.pb.h"

namespace viterbi::client {

static_assert(std::endian::native == std::endian::little, "packed arrays are little-endian");

template <typename T>
concept Element = std::is_arithmetic_v<T> && sizeof(T) <= 8;

template <Element T>
constexpr v1::ElementType ElementTypeOf() {
  constexpr bool kSigned = std::is_signed_v<T>;
  if (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? v1::ELEMENT_TYPE_FLOAT32 : v1::ELEMENT_TYPE_FLOAT64;
  }
  if (sizeof(T) == 1) return kSigned ? v1::ELEMENT_TYPE_INT8 : v1::ELEMENT_TYPE_UINT8;
  if (sizeof(T) == 2) return kSigned ? v1::ELEMENT_TYPE_INT16 : v1::ELEMENT_TYPE_UINT16;
  if (sizeof(T) == 4) return kSigned ? v1::ELEMENT_TYPE_INT32 : v1::ELEMENT_TYPE_UINT32;
  return kSigned ? v1::ELEMENT_TYPE_INT64 : v1::ELEMENT_TYPE_UINT64;
}

// Copies row-major numbers (a vector, span or array) into a packed Array of their own type. The
// shape defaults to a flat list.
template <std::ranges::contiguous_range Range>
requires Element<std::ranges::range_value_t<Range>> v1::Array Pack(
    const Range& values, const std::vector<int64_t>& shape = {}) {
  using T = std::ranges::range_value_t<Range>;
  v1::Array array;
  array.set_type(ElementTypeOf<T>());
  array.mutable_packed()->assign(reinterpret_cast<const char*>(std::ranges::data(values)),
                                 std::ranges::size(values) * sizeof(T));
  array.mutable_shape()->Add(shape.begin(), shape.end());
  if (shape.empty()) array.add_shape(std::ranges::ssize(values));
  return array;
}

// Observations from row-major numbers, `columns` to a step, or from symbol indices.
template <std::ranges::contiguous_range Range>
v1::Observations Values(const Range& values, int64_t columns = 1) {
  v1::Observations observations;
  // A size that `columns` does not divide gives a shape that the server refuses.
  const int64_t steps = columns > 0 ? std::ranges::ssize(values) / columns : 0;
  *observations.mutable_values() = columns == 1 ? Pack(values) : Pack(values, {steps, columns});
  return observations;
}

// Observations from symbol names.
v1::Observations Tokens(const std::vector<std::string>& tokens);

// Observations from UTF-8 text, a symbol to each code point.
v1::Observations Text(std::string_view text);

// The elements of a readable or packed array, in row-major order.
absl::StatusOr<std::vector<double>> Numbers(const v1::Array& array);

// The state indices of a path in the INDICES or PACKED format.
absl::StatusOr<std::vector<int32_t>> States(const v1::Path& path);

// The number of steps.
int64_t StepCount(const v1::Observations& observations);
int64_t StepCount(const v1::Path& path);

// A copy of the steps from `first_step` up to `end_step`, as far as they exist.
v1::Observations Slice(const v1::Observations& observations, int64_t first_step, int64_t end_step);

}  // namespace viterbi::client
