#include "viterbi/client/arrays.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace viterbi::client {
namespace {

// Calls `visit` with a value of the C++ type that `type` names; not at all if it names none.
template <typename Visitor>
void VisitType(v1::ElementType type, Visitor visit) {
  if (type == v1::ELEMENT_TYPE_UINT8_OR_NAN) type = v1::ELEMENT_TYPE_UINT8;
  if (type == v1::ELEMENT_TYPE_UINT16_OR_NAN) type = v1::ELEMENT_TYPE_UINT16;
  [&]<typename... T>(T... zero) { ((type == ElementTypeOf<T>() ? visit(zero) : void()), ...); }(
      uint8_t{}, int8_t{}, uint16_t{}, int16_t{}, uint32_t{}, int32_t{}, uint64_t{}, int64_t{},
      float{}, double{});
}

int64_t ElementBytes(v1::ElementType type) {
  int64_t bytes = 0;
  VisitType(type, [&](auto zero) { bytes = sizeof(zero); });
  return bytes;
}

template <typename Out>
absl::StatusOr<std::vector<Out>> Elements(const v1::Array& array) {
  const std::string& bytes = array.packed();
  if (bytes.empty()) return std::vector<Out>(array.values().begin(), array.values().end());
  const int64_t width = ElementBytes(array.type());
  if (width == 0 || bytes.size() % width != 0) {
    return absl::InvalidArgumentError("a packed array needs a type whose size divides its bytes");
  }
  std::vector<Out> elements(bytes.size() / width);
  VisitType(array.type(), [&](auto element) {
    for (size_t i = 0; i < elements.size(); ++i) {
      std::memcpy(&element, bytes.data() + i * sizeof(element), sizeof(element));
      elements[i] = static_cast<Out>(+element);
    }
  });
  return elements;
}

int64_t RowCount(const v1::Array& array) {
  if (!array.shape().empty()) return array.shape(0);
  const int64_t width = ElementBytes(array.type());
  return array.values_size() + (width == 0 ? 0 : std::ssize(array.packed()) / width);
}

v1::Array SliceRows(const v1::Array& array, int64_t first, int64_t end) {
  const int64_t rows = std::max<int64_t>(RowCount(array), 1);
  const int64_t row_values = array.values_size() / rows;
  const int64_t row_bytes = std::ssize(array.packed()) / rows;
  v1::Array slice;
  slice.set_type(array.type());
  *slice.mutable_shape() = array.shape();
  if (!array.shape().empty()) slice.set_shape(0, end - first);
  slice.mutable_values()->Add(array.values().begin() + first * row_values,
                              array.values().begin() + end * row_values);
  slice.set_packed(array.packed().substr(first * row_bytes, (end - first) * row_bytes));
  return slice;
}

bool StartsCodePoint(char byte) { return (byte & 0xC0) != 0x80; }

std::string_view SkipCodePoints(std::string_view text, int64_t count) {
  const auto* rest =
      std::ranges::find_if(text, [&](char byte) { return StartsCodePoint(byte) && count-- == 0; });
  return {rest, text.end()};
}

}  // namespace

v1::Observations Tokens(const std::vector<std::string>& tokens) {
  v1::Observations observations;
  observations.mutable_tokens()->mutable_values()->Add(tokens.begin(), tokens.end());
  return observations;
}

v1::Observations Text(std::string_view text) {
  v1::Observations observations;
  observations.mutable_text()->assign(text);
  return observations;
}

absl::StatusOr<std::vector<double>> Numbers(const v1::Array& array) {
  absl::StatusOr<std::vector<double>> numbers = Elements<double>(array);
  const bool bytes = array.type() == v1::ELEMENT_TYPE_UINT8_OR_NAN;
  if (numbers.ok() && !array.packed().empty() &&
      (bytes || array.type() == v1::ELEMENT_TYPE_UINT16_OR_NAN)) {
    std::ranges::replace(*numbers, bytes ? UINT8_MAX : UINT16_MAX, NAN);
  }
  return numbers;
}

absl::StatusOr<std::vector<int32_t>> States(const v1::Path& path) {
  if (!path.names().empty() || !path.runs().empty()) {
    return absl::InvalidArgumentError("the path holds names or runs; ask for INDICES or PACKED");
  }
  if (!path.has_packed()) return std::vector<int32_t>(path.states().begin(), path.states().end());
  const v1::Array& array = path.packed();
  const bool indices = array.type() == v1::ELEMENT_TYPE_UINT8 ||
                       array.type() == v1::ELEMENT_TYPE_UINT16 ||
                       array.type() == v1::ELEMENT_TYPE_UINT32;
  if (!array.values().empty() || (!indices && !array.packed().empty())) {
    return absl::InvalidArgumentError("a packed path must be of uint8, uint16 or uint32");
  }
  return Elements<int32_t>(array);
}

int64_t StepCount(const v1::Observations& observations) {
  if (observations.has_values()) return RowCount(observations.values());
  if (observations.has_tokens()) return observations.tokens().values_size();
  return std::ranges::count_if(observations.text(), StartsCodePoint);
}

int64_t StepCount(const v1::Path& path) {
  if (!path.runs().empty()) return path.runs().rbegin()->end_step() - path.runs(0).first_step();
  return path.states_size() + path.names_size() + RowCount(path.packed());
}

v1::Observations Slice(const v1::Observations& observations, int64_t first_step, int64_t end_step) {
  const int64_t end = std::max<int64_t>(std::min(end_step, StepCount(observations)), 0);
  const int64_t first = std::clamp<int64_t>(first_step, 0, end);
  v1::Observations slice;
  slice.set_integers(observations.integers());
  *slice.mutable_features() = observations.features();
  *slice.mutable_missing_features() = observations.missing_features();
  for (const v1::TokenColumn& whole : observations.token_columns()) {
    v1::TokenColumn& part = *slice.add_token_columns();
    part.set_column(whole.column());
    const auto at = [&](int64_t step) {
      return whole.tokens().begin() + std::min<int64_t>(step, whole.tokens_size());
    };
    part.mutable_tokens()->Add(at(first), at(end));
  }
  if (observations.has_transitions()) {
    // Too few or too many tables are left whole, for the server to refuse.
    const v1::Array& tables = observations.transitions();
    *slice.mutable_transitions() =
        RowCount(tables) == StepCount(observations) ? SliceRows(tables, first, end) : tables;
  }
  if (observations.has_values()) {
    *slice.mutable_values() = SliceRows(observations.values(), first, end);
  } else if (observations.has_tokens()) {
    const auto tokens = observations.tokens().values().begin();
    slice.mutable_tokens()->mutable_values()->Add(tokens + first, tokens + end);
  } else if (observations.has_text()) {
    std::string_view text = SkipCodePoints(observations.text(), first);
    text.remove_suffix(SkipCodePoints(text, end - first).size());
    slice.mutable_text()->assign(text);
  }
  return slice;
}

}  // namespace viterbi::client
