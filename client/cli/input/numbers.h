#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/cli/input/options.h"

namespace viterbi::cli {

inline constexpr double kMissing = std::numeric_limits<double>::quiet_NaN();

// An empty cell, or NA, NaN, null and the like in any case.
bool IsMissingWord(std::string_view text);
// A number as programs write it, with a decimal point.
std::optional<double> ParsePlainNumber(std::string_view text);
// numpy and pandas write 3 as "3.0" or "3.000e+00".
std::optional<int64_t> WholeNumber(std::string_view text);
// Whether text is a number under either decimal mark.
bool LooksLikeNumber(std::string_view text);

// Reads one file's numbers. "1,234" has two meanings, so it is refused until some other cell has
// shown which mark is the decimal one.
class Numbers {
 public:
  // Files with semicolons come from places that write a thousand as "1.000".
  Numbers(const InputOptions& options, bool semicolons);

  // Takes note of the decimal mark if `cell` shows it.
  void Learn(std::string_view cell);

  // Stores the value, or NaN for a missing one. False if `cell` is neither.
  bool Read(std::string_view cell, double& value) {
    if (cell.size() == 1 && cell[0] >= '0' && cell[0] <= '9' && missing_values_.empty()) {
      value = cell[0] - '0';
      return true;
    }
    return ReadLonger(cell, value);
  }
  // Why Read refused `cell`.
  std::string Explain(std::string_view cell) const;

 private:
  bool ReadLonger(std::string_view cell, double& value);
  std::optional<double> ReadUnusual(std::string_view cell);

  DecimalMark mark_;
  bool semicolons_;
  std::vector<std::string> missing_values_;
  std::vector<double> missing_numbers_;
};

}  // namespace viterbi::cli
