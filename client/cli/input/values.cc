#include "client/cli/input/values.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>
#include <span>
#include <utility>

#include "viterbi/client/arrays.h"

namespace viterbi::cli {
namespace {

// Leaves the shape alone.
template <typename T>
void Store(const std::vector<T>& numbers, v1::Array& values) {
  values.set_type(client::ElementTypeOf<T>());
  values.mutable_packed()->assign(reinterpret_cast<const char*>(numbers.data()),
                                  numbers.size() * sizeof(T));
}

// Packs `numbers` as T if that changes none of them. With `or_nan`, T's largest value is NaN.
template <typename T>
bool TryPack(std::span<const double> numbers, v1::Array& values,
             std::optional<v1::ElementType> or_nan = {}) {
  using Limits = std::numeric_limits<T>;
  const auto fits = [&](double x) {
    if (x >= Limits::lowest() && x < Limits::max()) return static_cast<T>(x) == x;
    return or_nan ? std::isnan(x) : Limits::has_infinity && !std::isfinite(x);
  };
  if (!std::ranges::all_of(numbers, fits)) return false;
  std::vector<T> narrow(numbers.size());
  std::ranges::transform(numbers, narrow.begin(), [&](double x) {
    return or_nan && std::isnan(x) ? Limits::max() : static_cast<T>(x);
  });
  Store(narrow, values);
  if (or_nan && std::ranges::count(narrow, Limits::max()) > 0) values.set_type(*or_nan);
  return true;
}

}  // namespace

void Narrow(v1::Array& values) {
  if (values.type() == v1::ELEMENT_TYPE_FLOAT64 && values.packed().size() >= sizeof(double)) {
    // Most real-valued data shows itself at once, and is then not copied.
    double first = 0;
    std::memcpy(&first, values.packed().data(), sizeof first);
    if (std::abs(first) < 1e30 && static_cast<float>(first) != first) return;
  } else if (values.type() != v1::ELEMENT_TYPE_INT64) {
    return;
  }
  const std::vector<double> numbers = ToDoubles(values);
  if (!TryPack<uint8_t>(numbers, values, v1::ELEMENT_TYPE_UINT8_OR_NAN) &&
      !TryPack<uint16_t>(numbers, values, v1::ELEMENT_TYPE_UINT16_OR_NAN) &&
      !TryPack<int16_t>(numbers, values)) {
    TryPack<float>(numbers, values);
  }
}

void SetValues(const std::vector<double>& numbers, v1::Array& values) { Store(numbers, values); }

void AppendValues(v1::Array from, v1::Array& to) {
  if (to.packed().empty()) {
    to = std::move(from);
    return;
  }
  if (from.packed().empty()) return;
  for (auto [plain, other] : {std::pair(&from, &to), {&to, &from}}) {
    if (plain->type() == v1::ELEMENT_TYPE_UINT8 && other->type() == v1::ELEMENT_TYPE_UINT8_OR_NAN &&
        plain->packed().find('\xFF') == std::string::npos) {
      plain->set_type(other->type());
    }
  }
  if (from.type() != to.type()) {
    for (v1::Array* array : {&from, &to}) {
      if (array->type() != v1::ELEMENT_TYPE_FLOAT64) SetValues(ToDoubles(*array), *array);
    }
  }
  to.mutable_packed()->append(from.packed());
}

v1::Observations ToObservations(v1::Array values, int64_t steps, const Layout& layout) {
  v1::Observations observations;
  if (steps == 0) return observations;
  Narrow(values);
  values.add_shape(steps);
  if (layout.columns.size() > 1) values.add_shape(std::ssize(layout.columns));
  *observations.mutable_values() = std::move(values);
  if (!layout.missing_features.empty()) {
    observations.mutable_features()->Add(layout.columns.begin(), layout.columns.end());
    observations.mutable_missing_features()->Add(layout.missing_features.begin(),
                                                 layout.missing_features.end());
  }
  return observations;
}

std::vector<double> ToDoubles(const v1::Array& values) {
  if (values.packed().empty()) return {};
  return *client::Numbers(values);
}

}  // namespace viterbi::cli
