#include "client/cli/input/table_sample.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "client/cli/input/numbers.h"
#include "client/cli/input/row_splitter.h"
#include "client/cli/text.h"

namespace viterbi::cli {
namespace {

TableSample Cut(std::span<const std::string_view> lines, char separator, const Symbols* symbols) {
  TableSample sample = {.separator = separator, .width = 1, .rows = {}};
  RowSplitter splitter(separator, symbols != nullptr);
  // Titles come first, so later rows weigh more.
  std::map<size_t, size_t> weights;
  for (size_t line = 0; line < lines.size(); ++line) {
    SampleRow row;
    row.line = line;
    row.text = Trimmed(lines[line]);
    if (row.text.empty()) continue;
    row.comment = MayBeComment(row.text, symbols);
    if (row.comment) {
      const size_t start = std::min(row.text.find_first_not_of("# "), row.text.size());
      row.cells = SplitLine(row.text.substr(start), separator);
    } else if (symbols != nullptr && symbols->FindName(row.text)) {
      row.cells = {std::string(row.text)};
    } else {
      while (line < lines.size() && !splitter.Split(lines[line])) ++line;
      if (line == lines.size()) break;
      row.cells.assign(splitter.cells().begin(), splitter.cells().end());
    }
    row.end_line = line + 1;
    if (!row.comment) weights[row.cells.size()] += sample.rows.size() + 1;
    sample.rows.push_back(std::move(row));
  }
  if (!weights.empty()) {
    sample.width = std::ranges::max_element(weights, {}, [](auto w) { return w.second; })->first;
  }
  // An id such as "#12" starts a row, not a comment.
  for (SampleRow& row : sample.rows) {
    if (row.comment && !row.text.starts_with("# ") && row.cells.size() > 1 &&
        std::ranges::any_of(row.cells, LooksLikeNumber)) {
      row.comment = false;
      row.cells = SplitLine(row.text, separator);
      if (weights.size() <= 1 && &row == &sample.rows.back()) sample.width = row.cells.size();
    }
  }
  return sample;
}

// "flow" above "1,5" and "2,25" is one column with decimal commas, not two.
bool IsColumnOfDecimalCommas(const TableSample& sample, const TableClues& clues) {
  if (clues.symbols != nullptr || clues.columns != 1) return false;
  const auto is_number = [](const SampleRow& row) { return LooksLikeNumber(row.text); };
  const auto first = std::ranges::find_if(sample.rows, is_number);
  const bool all_numbers = std::all_of(first, sample.rows.end(), [&](const SampleRow& row) {
    return is_number(row) || row.comment || IsMissingWord(row.text);
  });
  if (first == sample.rows.end() || !all_numbers) return false;
  if (clues.options.decimal == DecimalMark::kComma) return true;
  return first != sample.rows.begin() && !first[-1].comment && first[-1].cells.size() == 1 &&
         std::ranges::none_of(clues.options.columns,
                              [](const std::string& name) { return ParseIndex(name).has_value(); });
}

}  // namespace

TableSample SampleTable(std::span<const std::string_view> lines, const TableClues& clues) {
  if (clues.options.separator != 0) return Cut(lines, clues.options.separator, clues.symbols);
  // Commas come late because they may be decimal marks, and spaces because any text has them.
  for (const char separator : {'\t', ';', '|', ',', ' '}) {
    TableSample sample = Cut(lines, separator, clues.symbols);
    if (sample.width > 1 && !(separator == ',' && IsColumnOfDecimalCommas(sample, clues))) {
      return sample;
    }
  }
  return Cut(lines, kNoSeparator, clues.symbols);
}

std::vector<std::string> SplitLine(std::string_view line, char separator) {
  RowSplitter splitter(separator, /*quotes_are_tokens=*/true);
  if (!splitter.Split(line)) return {std::string(line)};
  return {splitter.cells().begin(), splitter.cells().end()};
}

bool MayBeComment(std::string_view line, const Symbols* symbols) {
  if (!line.starts_with('#')) return false;
  for (const char* error : {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}) {
    if (line.starts_with(error)) return false;
  }
  // Spreadsheets translate those, always in capitals: #NV, #WERT!, #ЗНАЧ!.
  const auto is_letter = [](char c) { return absl::ascii_isupper(c) || !absl::ascii_isascii(c); };
  if (line.size() > 1 && is_letter(line[1]) && line.find_first_of(" \t,;|") == line.npos &&
      std::ranges::none_of(line, absl::ascii_islower)) {
    return false;
  }
  if (symbols == nullptr || line.starts_with("# ")) return true;
  return !symbols->Read(line.substr(0, line.find_first_of("\t,; ")));
}

}  // namespace viterbi::cli
