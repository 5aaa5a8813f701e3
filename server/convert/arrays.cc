#include "server/convert/arrays.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace viterbi::convert {
namespace {

static_assert(std::endian::native == std::endian::little, "Packed arrays are read in place.");

using engine::ElementType;

std::optional<ElementType> TypeOf(const v1::Array& array) {
  if (array.type() == v1::ELEMENT_TYPE_UINT8_OR_NAN) return ElementType::kUint8;
  if (array.type() == v1::ELEMENT_TYPE_UINT16_OR_NAN) return ElementType::kUint16;
  if (array.type() < v1::ELEMENT_TYPE_UINT8 || array.type() > v1::ELEMENT_TYPE_FLOAT64) {
    return std::nullopt;
  }
  // The two enums list the types in the same order.
  return static_cast<ElementType>(array.type() - v1::ELEMENT_TYPE_UINT8);
}

template <typename Element>
void ReadAs(const void* data, int64_t first, std::span<double> numbers) {
  const std::byte* bytes = static_cast<const std::byte*>(data) + first * sizeof(Element);
  for (double& number : numbers) {
    Element element;
    std::memcpy(&element, bytes, sizeof element);
    number = static_cast<double>(element);
    bytes += sizeof element;
  }
}

bool Holds(std::span<const int64_t> shape, int64_t size) {
  int64_t product = 1;
  for (const int64_t length : shape) {
    if (length < 0 || __builtin_mul_overflow(product, length, &product)) return false;
  }
  return product == size;
}

}  // namespace

void ArrayView::Read(int64_t first, std::span<double> numbers) const {
  constexpr decltype(&ReadAs<double>) kReaders[] = {
      ReadAs<uint8_t>, ReadAs<int8_t>,   ReadAs<uint16_t>, ReadAs<int16_t>, ReadAs<uint32_t>,
      ReadAs<int32_t>, ReadAs<uint64_t>, ReadAs<int64_t>,  ReadAs<float>,   ReadAs<double>};
  kReaders[static_cast<int>(type)](data, first, numbers);
  if (largest_is_nan)
    std::ranges::replace(numbers, type == ElementType::kUint8 ? UINT8_MAX : UINT16_MAX, NAN);
}

absl::StatusOr<ArrayView> ViewOf(const v1::Array& array, const char* field) {
  ArrayView view{.data = array.values().data(),
                 .size = array.values_size(),
                 .shape = {array.shape().data(), static_cast<size_t>(array.shape_size())}};
  if (!array.packed().empty()) {
    if (view.size > 0) {
      return absl::InvalidArgumentError(
          absl::StrCat(field, " has both values and packed bytes; give one"));
    }
    const std::optional<ElementType> type = TypeOf(array);
    if (!type) {
      return absl::InvalidArgumentError(absl::StrCat(
          field, " is packed but has no known type; give one, such as ELEMENT_TYPE_FLOAT64"));
    }
    const size_t element_bytes = engine::ElementBytes(*type);
    if (array.packed().size() % element_bytes != 0) {
      return absl::InvalidArgumentError(
          absl::StrFormat("%s has %d packed bytes, which is no whole number of %d-byte elements",
                          field, array.packed().size(), element_bytes));
    }
    view.data = array.packed().data();
    view.type = *type;
    view.largest_is_nan = array.type() > v1::ELEMENT_TYPE_FLOAT64;
    view.size = array.packed().size() / element_bytes;
  }
  if (view.shape.size() > kMaxAxes) {
    return absl::InvalidArgumentError(
        absl::StrFormat("%s has %d axes, which is too many", field, view.shape.size()));
  }
  if (!view.shape.empty() && !Holds(view.shape, view.size)) {
    return absl::InvalidArgumentError(absl::StrFormat("%s has shape %s but holds %d numbers", field,
                                                      ShapeText(view.shape), view.size));
  }
  return view;
}

int64_t SizeOf(const v1::Array& array) {
  const ElementType type = TypeOf(array).value_or(ElementType::kUint8);
  return array.values_size() + array.packed().size() / engine::ElementBytes(type);
}

std::string ShapeText(std::span<const int64_t> shape) { return absl::StrJoin(shape, "×"); }

std::string IndexText(std::span<const int64_t> shape, int64_t index) {
  std::string text;
  for (auto length = shape.rbegin(); length != shape.rend(); ++length) {
    text = absl::StrCat("[", index % *length, "]", text);
    index /= *length;
  }
  return text;
}

void AppendNumberText(double number, std::string& text) {
  if (std::isfinite(number)) {
    char digits[32];
    text.append(digits, std::to_chars(digits, std::end(digits), number).ptr);
  } else if (std::isnan(number)) {
    text += "NaN";
  } else {
    text += number < 0 ? "-Infinity" : "Infinity";
  }
}

std::string NumberText(double number) {
  std::string text;
  AppendNumberText(number, text);
  return text;
}

}  // namespace viterbi::convert
