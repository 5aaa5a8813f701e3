#include "client/cli/input/numbers.h"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <charconv>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "client/cli/text.h"

namespace viterbi::cli {
namespace {

bool ParseWhole(std::string_view text, char decimal_mark, double& value) {
  const auto [end, error] = fast_float::from_chars_advanced(
      text.begin(), text.end(), value,
      fast_float::parse_options(fast_float::chars_format::general, decimal_mark));
  return error == std::errc() && end == text.end();
}

// Several times quicker than the general routine, on the commonest cells.
bool ParseDigits(std::string_view text, double& value) {
  uint32_t whole = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), whole);
  value = whole;
  return error == std::errc() && end == text.end();
}

// Removes `group` from "1,234,567.5", but only where it really stands between thousands.
bool Ungroup(std::string& text, char group) {
  const size_t first = text.find(group);
  if (first == std::string::npos) return true;
  const size_t start = text[0] == '-' ? 1 : 0;
  const size_t end =
      std::min(text.find_first_not_of(std::string("0123456789") + group, start), text.size());
  if (first == start || first > start + 3 || text[start] == '0' || text.rfind(group) >= end ||
      (end - first) % 4 != 0) {
    return false;
  }
  for (size_t i = first; i < end; ++i) {
    if ((text[i] == group) != ((i - first) % 4 == 0)) return false;
  }
  std::erase(text, group);
  return true;
}

std::optional<double> ParseWritten(std::string_view cell, DecimalMark mark) {
  // The typographic minus, and the no-break spaces that group thousands.
  std::string text =
      absl::StrReplaceAll(std::string(cell), {{"\u2212", "-"}, {"\u00A0", "'"}, {"\u202F", "'"}});
  if (text.starts_with('+') && !text.starts_with("+-")) text.erase(0, 1);
  const bool point = mark == DecimalMark::kPoint;
  double value = 0;
  if (Ungroup(text, '\'') && Ungroup(text, point ? ',' : '.') &&
      ParseWhole(text, point ? '.' : ',', value)) {
    return value;
  }
  if (absl::EqualsIgnoreCase(text, "true")) return 1;
  if (absl::EqualsIgnoreCase(text, "false")) return 0;
  return std::nullopt;
}

}  // namespace

bool IsMissingWord(std::string_view text) {
  if (text.size() > 4) return false;
  const std::string word = absl::AsciiStrToLower(std::string(text));
  return word.empty() || word == "na" || word == "nan" || word == "n/a" || word == "#n/a" ||
         word == "<na>" || word == "null" || word == "none";
}

std::optional<double> ParsePlainNumber(std::string_view text) {
  double value = 0;
  if (ParseWhole(text, '.', value)) return value;
  return std::nullopt;
}

std::optional<int64_t> WholeNumber(std::string_view text) {
  const std::optional<double> number = ParsePlainNumber(text);
  if (!number || !(std::abs(*number) < 1e15) || std::trunc(*number) != *number) return std::nullopt;
  return static_cast<int64_t>(*number);
}

bool LooksLikeNumber(std::string_view text) {
  return ParsePlainNumber(text) || ParseWritten(text, DecimalMark::kPoint) ||
         ParseWritten(text, DecimalMark::kComma);
}

Numbers::Numbers(const InputOptions& options, bool semicolons)
    : mark_(options.decimal), semicolons_(semicolons), missing_values_(options.missing_values) {
  for (const std::string& text : missing_values_) {
    if (const auto number = ParsePlainNumber(text)) missing_numbers_.push_back(*number);
  }
}

void Numbers::Learn(std::string_view cell) {
  if (mark_ != DecimalMark::kAuto || cell.find_first_of(".,") == std::string_view::npos) return;
  const bool point = ParseWritten(cell, DecimalMark::kPoint).has_value();
  const bool comma = ParseWritten(cell, DecimalMark::kComma).has_value();
  if (point != comma) mark_ = point ? DecimalMark::kPoint : DecimalMark::kComma;
}

bool Numbers::ReadLonger(std::string_view cell, double& value) {
  const bool usual = ParseDigits(cell, value) ||
                     (mark_ != DecimalMark::kAuto &&
                      ParseWhole(cell, mark_ == DecimalMark::kPoint ? '.' : ',', value));
  if (!usual) {
    const std::optional<double> unusual = ReadUnusual(cell);
    if (!unusual) return false;
    value = *unusual;
  }
  if (std::ranges::find(missing_numbers_, value) != missing_numbers_.end()) value = kMissing;
  return true;
}

std::optional<double> Numbers::ReadUnusual(std::string_view cell) {
  double value = 0;
  if (cell.find_first_of(".,") == std::string_view::npos && ParseWhole(cell, '.', value)) {
    return value;
  }
  if (IsMissingWord(cell) || std::ranges::find(missing_values_, cell) != missing_values_.end()) {
    return kMissing;
  }
  Learn(cell);
  if (mark_ == DecimalMark::kAuto && cell.find('.') != std::string_view::npos) {
    if (semicolons_) return std::nullopt;
    mark_ = DecimalMark::kPoint;
  }
  if (mark_ == DecimalMark::kAuto && cell.find(',') != std::string_view::npos) return std::nullopt;
  return ParseWritten(cell, mark_);
}

std::string Numbers::Explain(std::string_view cell) const {
  if (!LooksLikeNumber(cell)) {
    return Quoted(cell) + " is not a number; if it means \"not observed\", see --missing-values";
  }
  if (mark_ == DecimalMark::kAuto) {
    return Quoted(cell) +
           " could hold a decimal mark or a thousands mark; pass --decimal point or --decimal "
           "comma";
  }
  return Quoted(cell) + " does not fit this file's decimal " +
         (mark_ == DecimalMark::kPoint ? "point" : "comma");
}

}  // namespace viterbi::cli
