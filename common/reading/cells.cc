#include "common/reading/cells.h"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"

namespace viterbi::reading {
namespace {

// Removes `mark` from "1,234,567.5", but only where it really stands between thousands.
bool Ungroup(std::string& text, char mark) {
  const size_t first = text.find(mark);
  if (first == std::string::npos) return true;
  const size_t start = text[0] == '-' ? 1 : 0;
  const size_t end =
      std::min(text.find_first_not_of(std::string("0123456789") + mark, start), text.size());
  if (first == start || first > start + 3 || text[start] == '0' || text.rfind(mark) >= end ||
      (end - first) % 4 != 0) {
    return false;
  }
  for (size_t i = first; i < end; ++i) {
    if ((text[i] == mark) != ((i - first) % 4 == 0)) return false;
  }
  std::erase(text, mark);
  return true;
}

}  // namespace

bool IsMissingWord(std::string_view cell) {
  if (cell.size() > 4) return false;
  const std::string word = absl::AsciiStrToLower(std::string(cell));
  return word.empty() || word == "na" || word == "nan" || word == "n/a" || word == "#n/a" ||
         word == "<na>" || word == "null" || word == "none";
}

bool ParseNumber(std::string_view cell, char decimal_mark, double& number) {
  const auto [end, error] = fast_float::from_chars_advanced(
      cell.begin(), cell.end(), number,
      fast_float::parse_options(fast_float::chars_format::general, decimal_mark));
  return error == std::errc() && end == cell.end();
}

std::optional<double> ParseWritten(std::string_view cell, char decimal_mark) {
  // The typographic minus, and the no-break spaces that group thousands.
  std::string text =
      absl::StrReplaceAll(std::string(cell), {{"\u2212", "-"}, {"\u00A0", "'"}, {"\u202F", "'"}});
  if (absl::EqualsIgnoreCase(text, "true")) return 1;
  if (absl::EqualsIgnoreCase(text, "false")) return 0;
  if (text.starts_with('+') && !text.starts_with("+-")) text.erase(0, 1);
  if (!Ungroup(text, '\'') || !Ungroup(text, decimal_mark == '.' ? ',' : '.')) return std::nullopt;
  return ParseNumber(text, decimal_mark);
}

bool IsNumber(std::string_view cell) {
  return ParseNumber(cell) || ParseWritten(cell, '.') || ParseWritten(cell, ',');
}

std::optional<int64_t> WholeNumber(std::string_view cell) {
  const std::optional<double> number = ParseNumber(cell);
  if (!number || !(std::abs(*number) < 1e15) || std::trunc(*number) != *number) return std::nullopt;
  return static_cast<int64_t>(*number);
}

bool HasDigit(std::string_view cell) { return std::ranges::any_of(cell, absl::ascii_isdigit); }

bool HasLetter(std::string_view cell) {
  return std::ranges::any_of(
      cell, [](char c) { return absl::ascii_isalpha(c) || !absl::ascii_isascii(c); });
}

bool IsWord(std::string_view cell) {
  return HasLetter(cell) && !HasDigit(cell) && !IsMissingWord(cell) && !IsNumber(cell);
}

bool IsDate(std::string_view cell) {
  if (cell.size() > 40 || !HasDigit(cell) || IsNumber(cell)) return false;
  const std::string text(cell);
  const auto is_spelt = [&](const char* format) {
    std::tm time = {};
    const char* rest = strptime(text.c_str(), format, &time);
    // A time or a zone may follow, but not another cell.
    return rest != nullptr && std::string_view(rest).find_first_of(",;|\t") == std::string::npos;
  };
  // strptime takes a year of any length, so "10-12" would pass for a month.
  const bool year_first = text.find_first_not_of("0123456789") == 4;
  return (year_first && std::ranges::any_of(std::array{"%Y-%m", "%Y/%m", "%Y.%m.%d", "%Y Q%u",
                                                       "%Y-Q%u", "%Y-W%W", "%YM%m", "%Y %b"},
                                            is_spelt)) ||
         std::ranges::any_of(
             std::array{"%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%d-%b-%Y",
                        "%d %b %Y", "%b %d, %Y", "%b %Y", "%b-%y", "Q%u %Y", "%H:%M"},
             is_spelt);
}

std::string Shape(std::string_view cell) {
  std::string shape;
  for (const char c : cell) {
    if (!absl::ascii_isdigit(c)) {
      shape += c;
    } else if (!shape.ends_with('0')) {
      shape += '0';
    }
  }
  return shape;
}

}  // namespace viterbi::reading
