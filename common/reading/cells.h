#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// What one cell of a table is, whatever the model.

namespace viterbi::reading {

// An empty cell, or NA, NaN, null and the like in any case.
bool IsMissingWord(std::string_view cell);

// A number as programs write it.
bool ParseNumber(std::string_view cell, char decimal_mark, double& number);
// Inline, since GCC passes an optional double through memory, which takes as long as the parsing.
inline std::optional<double> ParseNumber(std::string_view cell, char decimal_mark = '.') {
  double number = 0;
  return ParseNumber(cell, decimal_mark, number) ? std::optional(number) : std::nullopt;
}
// Also as people do: with marks between the thousands, a typographic minus, or as True or False.
std::optional<double> ParseWritten(std::string_view cell, char decimal_mark);
// Under either decimal mark.
bool IsNumber(std::string_view cell);
// NumPy and pandas write 3 as "3.0" or "3.000e+00".
std::optional<int64_t> WholeNumber(std::string_view cell);

bool HasDigit(std::string_view cell);
bool HasLetter(std::string_view cell);
// Has a letter and no digit, and is neither a number nor a missing one.
bool IsWord(std::string_view cell);
// A date, a time or both, in any usual spelling.
bool IsDate(std::string_view cell);
// The cell with "0" for each run of digits, so that "P9" and "P10" are alike.
std::string Shape(std::string_view cell);

}  // namespace viterbi::reading
