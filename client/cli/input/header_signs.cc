#include "client/cli/input/header_signs.h"

#include <algorithm>
#include <functional>
#include <set>
#include <vector>

#include "absl/strings/ascii.h"
#include "client/cli/input/numbers.h"
#include "client/cli/text.h"

namespace viterbi::cli {
namespace {

using Cells = std::vector<std::string>;

bool HasDigit(const std::string& text) { return std::ranges::any_of(text, absl::ascii_isdigit); }

bool HasLetter(const std::string& text) {
  return std::ranges::any_of(
      text, [](char c) { return absl::ascii_isalpha(c) || !absl::ascii_isascii(c); });
}

bool HasLowerCase(const std::string& text) {
  return std::ranges::any_of(text, absl::ascii_islower);
}

// Among words, only its meaning gives a heading away. The last word counts: "Daily activity".
bool IsUsualHeading(const std::string& cell) {
  static const std::set<std::string> kHeadings = {
      "action",   "activity", "base", "category", "class",    "emission", "event", "form",
      "id",       "input",    "item", "label",    "lemma",    "name",     "obs",   "observation",
      "observed", "outcome",  "pos",  "sentence", "sequence", "symbol",   "tag",   "term",
      "text",     "token",    "type", "upos",     "value",    "word",     "xpos"};
  const std::string key = NameKey(cell.substr(cell.find_last_of(" _-") + 1));
  return kHeadings.contains(key) ||
         (key.ends_with('s') && kHeadings.contains(key.substr(0, key.size() - 1)));
}

// A table's first row, and the columns below it.
class Top {
 public:
  explicit Top(const TableSample& table) {
    for (const SampleRow& row : table.rows) {
      if (row.comment) continue;
      if (cells.empty()) {
        cells = row.cells;
        below.resize(cells.size());
      } else {
        for (size_t i = 0; i < std::min(cells.size(), row.cells.size()); ++i) {
          below[i].push_back(row.cells[i]);
        }
      }
    }
  }

  // Whether the cells from `first` on are 0, 1, 2 and so on, as pandas names columns.
  bool CountsUpFrom(size_t first) const {
    for (size_t i = first; i < cells.size(); ++i) {
      if (cells[i] != std::to_string(i - first)) return false;
    }
    return first < cells.size();
  }

  template <typename Test>
  bool AllBelow(size_t column, Test test) const {
    return !below[column].empty() && std::ranges::all_of(below[column], test);
  }

  Cells cells;
  std::vector<Cells> below;
};

// Columns that were picked or reordered keep their numbers, and pandas gives each float a point.
bool MayBeNumbersOfColumns(const Top& top) {
  const auto is_index = [](const std::string& cell) { return ParseIndex(cell).has_value(); };
  for (size_t i = 0; i < top.cells.size(); ++i) {
    if (!is_index(top.cells[i]) || !top.AllBelow(i, std::not_fn(is_index))) return false;
  }
  return std::set(top.cells.begin(), top.cells.end()).size() == top.cells.size();
}

// A typed "0,1" is data above "1,1", but could be pandas' header above "1.5,0.5" or symbols' names.
bool MayBePandasHeader(const Top& top, bool saved_as_table, const Symbols* symbols) {
  const size_t last = top.cells.size() - 1;
  const auto is_digit = [](const std::string& cell) { return cell.size() == 1 && HasDigit(cell); };
  if (saved_as_table && !top.below[last].empty() &&
      (last >= 3 || top.AllBelow(last, std::not_fn(is_digit)))) {
    return true;
  }
  return symbols != nullptr && !symbols->has_unknown() && !symbols->FindName(top.cells[last]) &&
         top.AllBelow(last, std::not_fn(LooksLikeNumber));
}

bool HasWordAboveNumbers(const Top& top) {
  for (size_t i = 0; i < top.cells.size() && top.cells.size() > 1; ++i) {
    const std::string& cell = top.cells[i];
    const bool word = !HasDigit(cell) && !IsMissingWord(cell) && !LooksLikeNumber(cell);
    if (word && top.below[i].size() > 1 && top.AllBelow(i, HasDigit)) return true;
  }
  return false;
}

// With an `unknown_symbol` any header is also a row of words. The row is data only if the model
// knows its word, or if it holds a number or a cell that comes again, as a tag does.
FirstRow JudgeRowOfWords(const Top& top, const Symbols& symbols) {
  const auto is_known = [&](const std::string& cell) { return symbols.Find(cell).has_value(); };
  const auto known_below = [&](const Cells& cells) {
    return std::ranges::count_if(cells, is_known);
  };
  const size_t words = std::ranges::max_element(top.below, {}, known_below) - top.below.begin();
  bool fits = is_known(top.cells[words]);
  for (size_t i = 0; i < top.cells.size(); ++i) {
    const std::string& cell = top.cells[i];
    const bool unlike_tags =
        i > 0 && HasLowerCase(cell) && top.AllBelow(i, std::not_fn(HasLowerCase));
    if (unlike_tags || IsUsualHeading(cell)) return FirstRow::kDoubtful;
    fits |= !cell.empty() && std::ranges::count(top.below[i], cell) > 0;
    fits |= i != words && LooksLikeNumber(cell);
  }
  if (fits) return FirstRow::kData;
  return top.below[0].empty() ? FirstRow::kDataIfAlone : FirstRow::kDoubtful;
}

}  // namespace

bool IsSpoiltData(std::span<const std::string> cells, std::span<const std::string> below) {
  const auto alike = [](char a, char b) {
    return a == b || (absl::ascii_isdigit(a) && absl::ascii_isdigit(b));
  };
  const auto may_be_name = [&](const std::string& cell, const std::string& under) {
    if (!HasDigit(cell)) return cell.empty() || cell.find_first_not_of("?-.") != cell.npos;
    return HasLetter(cell) && !std::ranges::equal(cell, under, alike);
  };
  return !std::ranges::equal(cells, below, may_be_name);
}

bool IsHeaderOfSymbols(std::span<const std::string> cells, std::span<const std::string> below,
                       const Symbols& symbols) {
  for (size_t i = 0; i < std::min(cells.size(), below.size()); ++i) {
    const std::string& cell = cells[i];
    const bool above_symbol = symbols.FindName(below[i]).has_value();
    const bool above_date = !above_symbol && HasDigit(below[i]) && !HasDigit(cell);
    // "coin" above "H" and "T", but not "HT".
    const bool above_letter = above_symbol && symbols.are_characters() && cell.size() > 2 &&
                              HasLowerCase(cell) && !std::ranges::all_of(cell, [&](char c) {
                                return symbols.ReadCharacter({&c, 1}).has_value();
                              });
    if (LooksLikeNumber(below[i]) || above_date || above_letter || IsUsualHeading(cell))
      return true;
  }
  return false;
}

FirstRow JudgeFirstRow(const TableSample& table, const TableClues& clues, const Source& source) {
  const Top top(table);
  const bool full = top.cells.size() == table.width;
  const bool open = clues.symbols != nullptr && clues.symbols->has_unknown();
  // pandas leaves its index unnamed.
  const bool indexed = top.cells[0].empty();
  const bool saved_as_table =
      table.separator != ' ' && (source.has_table_extension() || table.width > 1);
  if (full && top.CountsUpFrom(indexed ? 1 : 0)) {
    if (indexed && table.width > clues.columns) return FirstRow::kHeader;
    if (source.has_table_extension() || MayBePandasHeader(top, saved_as_table, clues.symbols)) {
      return FirstRow::kDoubtful;
    }
  }
  if (full && saved_as_table && MayBeNumbersOfColumns(top)) return FirstRow::kDoubtful;
  if (open && full && std::ranges::count_if(top.cells, IsUsualHeading) > 1) {
    return FirstRow::kHeader;
  }
  if (HasWordAboveNumbers(top) || (open && source.extension() == ".csv")) {
    return FirstRow::kDoubtful;
  }
  return open ? JudgeRowOfWords(top, *clues.symbols) : FirstRow::kData;
}

}  // namespace viterbi::cli
