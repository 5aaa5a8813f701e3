#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace viterbi::engine {

enum class ElementType : uint8_t {
  kUint8,
  kInt8,
  kUint16,
  kInt16,
  kUint32,
  kInt32,
  kUint64,
  kInt64,
  kFloat32,
  kFloat64,
};

constexpr size_t ElementBytes(ElementType type) {
  constexpr size_t kBytes[] = {1, 1, 2, 2, 4, 4, 8, 8, 4, 8};
  return kBytes[static_cast<int>(type)];
}

// Numbers that steer the moves, a row for each step. They lie beside the observations, and are cut,
// kept and read again with them.
struct StepData {
  const void* data = nullptr;
  ElementType type = ElementType::kFloat64;
  // As in ObservationView.
  bool largest_is_missing = false;
  // The model's step_columns().
  int32_t columns = 0;
};

// A caller's row-major table of observations, in the type in which it arrived. Owns nothing, and
// needs no alignment. The caller checks its shape; the engine checks each value as it reads it.
struct ObservationView {
  static constexpr int32_t kAbsentColumn = -1;

  const void* data = nullptr;
  ElementType type = ElementType::kFloat64;
  int64_t steps = 0;
  // The elements in a row of `data`.
  int32_t columns = 1;
  // For each of the model's columns, the column of `data` that holds it, or kAbsentColumn. If
  // empty, `columns` is the model's own count and the order is the model's.
  std::span<const int32_t> column_map = {};
  // NaN always means missing. With this, so does the largest value of an integer type.
  bool largest_is_missing = false;
  StepData step_data = {};

  size_t row_bytes() const { return columns * ElementBytes(type); }
  const void* row(int64_t step) const {
    return static_cast<const std::byte*>(data) + step * row_bytes();
  }

  ObservationView Slice(int64_t first, int64_t count) const {
    ObservationView slice = *this;
    slice.data = row(first);
    slice.steps = count;
    slice.step_data.data = static_cast<const std::byte*>(step_data.data) +
                           first * step_data.columns * ElementBytes(step_data.type);
    return slice;
  }

  // The step data, as a table by itself.
  ObservationView StepDataView() const {
    return {
        step_data.data, step_data.type, steps, step_data.columns, {}, step_data.largest_is_missing};
  }
};

}  // namespace viterbi::engine
