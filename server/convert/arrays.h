#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/engine/input/observations.h"
#include "viterbi/v1/array.pb.h"

namespace viterbi::convert {

// No parameter has more axes than a mixture's covariances.
inline constexpr int kMaxAxes = 4;

// An Array whose shape, type and size agree. Points into the message.
struct ArrayView {
  const void* data = nullptr;
  engine::ElementType type = engine::ElementType::kFloat64;
  bool largest_is_nan = false;
  int64_t size = 0;
  // Empty if the message gives none, which means a flat list.
  std::span<const int64_t> shape;

  std::vector<int64_t> Axes() const {
    return shape.empty() ? std::vector{size} : std::vector(shape.begin(), shape.end());
  }

  // Converts the elements from `first` on, as many as fill `numbers`.
  void Read(int64_t first, std::span<double> numbers) const;
};

// INVALID_ARGUMENT, with no reason attached, names `field`.
absl::StatusOr<ArrayView> ViewOf(const v1::Array& array, const char* field);

// The elements that `array` holds, whatever its shape says.
int64_t SizeOf(const v1::Array& array);

// Such as "2×3".
std::string ShapeText(std::span<const int64_t> shape);

// Such as "[1][0]", for the element at `index` in row-major order.
std::string IndexText(std::span<const int64_t> shape, int64_t index);

// The shortest text that reads back as `number`, with Python's spelling of the non-finite ones.
void AppendNumberText(double number, std::string& text);
std::string NumberText(double number);

}  // namespace viterbi::convert
