#include "client/cli/input/cell_reader.h"

#include <fmt/core.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "common/reading/cells.h"
#include "common/text.h"

namespace viterbi::cli {
namespace {

using reading::Vocabulary;

// What stands before a percent sign, or else `cell`.
std::string_view WithoutPercent(std::string_view cell) {
  return cell.ends_with('%') ? Trimmed(cell.substr(0, cell.size() - 1)) : cell;
}

// #REF! and ####. Spreadsheets translate them, always in capitals: #NV, #WERT!, #ЗНАЧ!.
bool IsSpreadsheetError(std::string_view cell) {
  return cell.size() > 1 && cell[0] == '#' && !absl::ascii_isdigit(cell[1]) &&
         cell.find(' ') == cell.npos && std::ranges::none_of(cell, absl::ascii_islower);
}

std::string IfMissing(std::string_view cell) {
  const bool plain = cell == "." || std::ranges::all_of(cell, absl::ascii_isalnum);
  const std::string word = absl::StrReplaceAll(Shortened(cell, 60), {{"'", "'\\''"}});
  return "if it means \"not observed\", pass --missing-values" +
         (plain ? " " + word : "='" + word + "'");
}

}  // namespace

CellReader::CellReader(const Vocabulary* symbols, const InputOptions& options, char separator,
                       std::span<const Vocabulary* const> others)
    : symbols_(symbols),
      others_(others),
      options_(options),
      separator_(separator),
      decimal_mark_(options.decimal_mark) {
  for (const std::string& text : options.missing_values) {
    if (const auto number = reading::ParseNumber(text)) missing_numbers_.push_back(*number);
  }
}

void CellReader::Learn(std::string_view cell) {
  if (decimal_mark_ != 0 || cell.find_first_of(".,") == std::string_view::npos) return;
  const bool point = reading::ParseWritten(WithoutPercent(cell), '.').has_value();
  const bool comma = reading::ParseWritten(WithoutPercent(cell), ',').has_value();
  if (point != comma) decimal_mark_ = point ? '.' : ',';
}

bool CellReader::Read(std::string_view cell, double& value) {
  if (symbols_ != nullptr) {
    const int32_t symbol = symbols_->Read(cell, options_.symbols);
    const bool missing = symbol == Vocabulary::kMissing || IsListedAsMissing(cell);
    value = missing || symbol < 0 ? kMissing : symbol;
    return missing || (symbol >= 0 && (symbol != symbols_->unknown() || !HoldsSeveral(cell)));
  }
  // While the mark is 0, only a number without one passes here.
  if (!reading::ParseNumber(cell, decimal_mark_, value)) {
    const std::optional<double> unusual = ReadUnusual(cell);
    value = unusual.value_or(kMissing);
    if (!unusual) return false;
  }
  if (std::ranges::count(missing_numbers_, value) > 0) value = kMissing;
  return true;
}

std::optional<double> CellReader::ReadCharacter(std::string_view character) const {
  const int32_t symbol = options_.symbols == reading::Integers::kIndices
                             ? symbols_->Read(character, options_.symbols)
                             : symbols_->ReadCharacter(character);
  if (symbol == Vocabulary::kMissing || IsListedAsMissing(character)) return kMissing;
  return symbol == Vocabulary::kRefused ? std::nullopt : std::optional<double>(symbol);
}

std::optional<double> CellReader::ReadUnusual(std::string_view cell) {
  if (reading::IsMissingWord(cell) || IsListedAsMissing(cell)) return kMissing;
  if (!reading::IsNumber(WithoutPercent(cell))) return std::nullopt;
  Learn(cell);
  // Files with semicolons come from places that write a thousand as "1.000".
  if (decimal_mark_ == 0 && separator_ != ';' && cell.find('.') != cell.npos) decimal_mark_ = '.';
  if (decimal_mark_ == 0 && cell.find_first_of(".,") != cell.npos) return std::nullopt;
  const bool percent = cell.ends_with('%');
  const auto number = reading::ParseWritten(WithoutPercent(cell), decimal_mark_ == ',' ? ',' : '.');
  if (!number || (percent && options_.percent == Percent::kRefused)) return std::nullopt;
  return percent && options_.percent == Percent::kFraction ? *number / 100 : *number;
}

bool CellReader::IsListedAsMissing(std::string_view cell) const {
  return std::ranges::find(options_.missing_values, cell) != options_.missing_values.end();
}

// A sentence or a stretch of DNA would otherwise be one unknown symbol.
bool CellReader::HoldsSeveral(std::string_view cell) const {
  const bool words = separator_ == kNoSeparator && cell.find_first_of(" \t") != cell.npos;
  const bool letters = symbols_->is_alphabet() && std::ranges::all_of(cell, [&](char letter) {
                         return symbols_->FindName({&letter, 1}) >= 0;
                       });
  return (words || letters) && options_.symbols != reading::Integers::kNames && !Knows(cell);
}

std::string CellReader::Explain(std::string_view cell) const {
  const std::string quoted = Quoted(cell);
  if (!IsUtf8(cell)) return quoted + " is not UTF-8; save the file as UTF-8";
  if (symbols_ != nullptr) {
    if (const std::string codes = symbols_->UncertainBases(cell); !codes.empty()) {
      return symbols_->Explain(cell) + "; to read such codes as missing, pass --missing-values " +
             codes;
    }
    if (options_.symbols == reading::Integers::kIndices) {
      return fmt::format("{} is not a symbol index from 0 to {}", quoted, symbols_->count() - 1);
    }
    if (open()) {
      return fmt::format(
          "{} could be several symbols; pass --input-format {} if it is, or --symbols names if it "
          "is one",
          quoted, symbols_->is_alphabet() ? "text" : "tokens");
    }
    const bool index = symbols_->FindIndex(cell, reading::Integers::kIndices) >= 0;
    return symbols_->Explain(cell) + "; " +
           (index ? "if the file holds indices from 0, pass --symbols indices" : IfMissing(cell));
  }
  if (cell == ".") return quoted + " is how FRED and SAS write a missing value; " + IfMissing(cell);
  if (!reading::IsNumber(WithoutPercent(cell))) {
    // "12 kg" and "<5" were observed.
    return quoted + " is not a number; " +
           (reading::HasDigit(NameKey(cell)) && cell[0] != '#'
                ? "write the number alone, in plain digits"
                : IfMissing(cell));
  }
  if (cell.ends_with('%') && options_.percent == Percent::kRefused) {
    return quoted +
           " is a percentage; pass --percent fraction if the model has 5% as 0.05, or --percent "
           "points if as 5";
  }
  if (decimal_mark_ == 0) {
    return quoted +
           " could hold a decimal mark or a thousands mark; pass --decimal point or --decimal "
           "comma";
  }
  return quoted + " does not fit this file's decimal " + (decimal_mark_ == '.' ? "point" : "comma");
}

bool CellReader::Knows(std::string_view cell) const {
  if (cell.empty()) return false;
  const auto names = [&](const Vocabulary* other) {
    return other != nullptr && other->FindName(cell) != Vocabulary::kRefused;
  };
  if (IsListedAsMissing(cell) || std::ranges::any_of(others_, names)) return true;
  if (symbols_ == nullptr) {
    return reading::IsNumber(WithoutPercent(cell)) || reading::IsMissingWord(cell) ||
           IsSpreadsheetError(cell);
  }
  const bool any_word = open() && options_.symbols != reading::Integers::kIndices;
  return (any_word ? symbols_->FindName(cell) : symbols_->Read(cell, options_.symbols)) !=
         Vocabulary::kRefused;
}

bool CellReader::IsComment(std::string_view line, Syntax syntax, size_t width) const {
  if (!line.starts_with('#')) return false;
  const std::vector<std::string> cells = SplitLine(line, syntax);
  if (cells.size() != width) return true;
  if (Knows(cells[0]) || IsSpreadsheetError(cells[0])) return false;
  if (line.starts_with("# ") || reading::IsDate(cells[0].substr(1))) return true;
  // A hashtag, or an id such as "#12".
  return !open() && !KnowsAny(cells);
}

}  // namespace viterbi::cli
