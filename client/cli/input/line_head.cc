// Finds the header and the ids of a table that has a row for each sequence. Its rows differ in
// width and its headings may be numbers, so the rules for a row for each step do not serve.

#include <algorithm>

#include "client/cli/input/cell_reader.h"
#include "client/cli/input/table.h"
#include "common/reading/cells.h"
#include "common/status_macros.h"
#include "common/text.h"

namespace viterbi::cli {
namespace {

using Cells = std::vector<std::string>;
using reading::Content;
using reading::Shape;

// As in "t1,t2" and "2019,2020".
bool EndsNumbered(const Cells& cells) {
  return cells.size() > 1 && reading::HasDigit(cells.back()) &&
         Shape(cells.back()) == Shape(cells.end()[-2]);
}

bool IsIdHeading(const std::string& heading) {
  const std::string word = NameKey(heading.substr(heading.find_last_of(" _-.") + 1));
  return word == "id" || word == "subject";
}

// Nothing if the row could be a header or a sequence.
std::optional<bool> IsHeader(const ReaderSetup& setup, const CellReader& values,
                             const Cells& cells) {
  const InputOptions& options = setup.options;
  if (options.header != Header::kAuto) return options.header == Header::kPresent;
  if (IsColumnName(options.sequence_column) || std::ranges::any_of(options.columns, IsColumnName))
    return true;
  const bool saved = setup.source.has_table_extension();
  if (!values.KnowsAny(cells) && !reading::IsNumber(cells.back())) {
    if (EndsNumbered(cells) || setup.wanted.symbols == nullptr || IsIdHeading(cells[0]))
      return true;
    return values.open() && !saved ? std::optional(false) : std::nullopt;
  }
  // Days and years rise in equal steps, perhaps after the headings of an index and an id.
  const auto numbers =
      std::ranges::find_if(cells, [](auto& cell) { return ParseIndex(cell).has_value(); });
  const auto rise = [](const std::string& a, const std::string& b) {
    return ParseIndex(b).value_or(0) - ParseIndex(a).value_or(INT64_MAX);
  };
  const bool counts = cells.end() - numbers > 1 && rise(numbers[0], numbers[1]) > 0 &&
                      std::adjacent_find(numbers, cells.end(), [&](auto& a, auto& b) {
                        return rise(a, b) != rise(numbers[0], numbers[1]);
                      }) == cells.end();
  if (counts && IsIdHeading(cells[0]) && !values.Knows(cells[0])) return true;
  const bool headed = !values.open() && options.sequence_column.empty() &&
                      reading::IsWord(cells[0]) && !values.Knows(cells[0]) &&
                      reading::IsNumber(cells.back());
  return headed || (counts && (saved || numbers != cells.begin())) ? std::nullopt
                                                                   : std::optional(false);
}

// Whether a column before the steps names the rows.
bool IsId(const TableHead& head, size_t column, const ReaderSetup& setup) {
  const std::string& heading = head.header[column];
  if (heading.empty() || IsIdHeading(heading)) return true;
  if (Shape(heading) == Shape(head.header.back())) return false;
  const Content content = head.ContentOf(column, setup);
  if (content == Content::kWords)
    return setup.wanted.symbols == nullptr || EndsNumbered(head.header);
  return content == Content::kOther || (content == Content::kCounter && head.rows.size() > 2) ||
         (content != Content::kSymbols && head.ContentOf(column + 1, setup) == Content::kSymbols);
}

// Consumes the lines up to the next that FirstLines gives, and that one.
void SkipLine(Source& source) {
  std::string_view line;
  while (source.NextLine(line, false) == Source::Got::kLine &&
         (Trimmed(line).empty() || line.starts_with("# "))) {
  }
}

}  // namespace

absl::StatusOr<LineHead> ReadLineHead(const ReaderSetup& setup) {
  Source& source = setup.source;
  const InputOptions& options = setup.options;
  std::vector<std::string_view> lines = FirstLines(source, 1, 1 << 16);
  LineHead result = {ListSyntax(setup, lines)};
  const bool flagged = options.NamesColumns() || options.header == Header::kPresent;
  if (lines.empty() ||
      !(flagged || result.syntax.separator != ' ' || source.has_table_extension() ||
        (result.syntax.quoting && lines[0].starts_with('"')))) {
    return result;
  }
  const CellReader values(setup.wanted.symbols, options, result.syntax.separator);
  const auto cells_of = [&](std::string_view line) {
    Cells cells = SplitLine(line, result.syntax);
    if (line.size() == 1 << 16 && cells.size() > 1) cells.pop_back();  // It may be cut short.
    while (cells.size() > 1 && cells.back().empty()) cells.pop_back();
    return cells;
  };
  // Lone cells without a value are titles, if a header follows.
  size_t top = 0;
  while (top + 1 < lines.size() && cells_of(lines[top]).size() == 1 &&
         !values.KnowsAny(cells_of(lines[top])))
    ++top;
  const std::optional<bool> has_header = IsHeader(setup, values, cells_of(lines[top]));
  if (!has_header) {
    return absl::InvalidArgumentError(Quoted(lines[top]) +
                                      " could be a header, such as pandas' header, or a sequence; "
                                      "pass --header yes or --header no");
  }
  if (!*has_header && !flagged) return result;

  TableHead head = {result.syntax};
  for (size_t i = 0; i < top && *has_header; ++i) SkipLine(source);
  if (*has_header) {
    const std::string_view line = FirstLines(source, 1, Source::kMaxLineBytes)[0];
    for (head.header = SplitLine(line, head.syntax);
         head.header.size() > 1 && head.header.back().empty();)
      head.header.pop_back();
    SkipLine(source);
  }
  for (const std::string_view line : lines = FirstLines(source, 1, Source::kMaxLineBytes)) {
    head.rows.push_back({0, 0, SplitLine(line, head.syntax)});
    head.width = std::max(head.width, head.rows.back().cells.size());
  }
  // R gives its row names no heading.
  if (*has_header && head.width == head.header.size() + 1 && lines[0].starts_with('"') &&
      !lines[0].ends_with(head.syntax.separator))
    head.header.emplace(head.header.begin());
  if (*has_header) result.header_width = head.width = head.header.size();
  for (Row& row : head.rows) row.cells.resize(head.width);

  size_t first_step = 0;
  while (*has_header && first_step + 1 < head.width && IsId(head, first_step, setup))
    result.id = first_step++;
  if (!options.sequence_column.empty()) {
    VITERBI_ASSIGN_OR_RETURN(const auto id,
                             FindColumns(head, "--sequence-column", {options.sequence_column}));
    result.id = id[0];
  }
  VITERBI_ASSIGN_OR_RETURN(const auto chosen, FindColumns(head, "--columns", options.columns));
  if (!std::ranges::is_sorted(chosen))
    return absl::InvalidArgumentError("with --split lines, --columns must be in the file's order");
  result.is_step.assign(head.width, false);
  result.more_steps = chosen.empty() && !*has_header;
  for (const size_t column : chosen) result.is_step[column] = true;
  for (size_t i = first_step; i < head.width && chosen.empty(); ++i) {
    result.is_step[i] = i != result.id;
    if (!*has_header || i == result.id) continue;
    // An age, or an id that was not known for one, would be read as a step.
    const bool may_be_id = i == first_step && (!result.id || head.header[*result.id].empty()) &&
                           head.ContentOf(i, setup) != Content::kSymbols;
    if (EndsNumbered(head.header) ? Shape(head.header[i]) != Shape(head.header.back())
                                  : may_be_id) {
      return absl::InvalidArgumentError(
          Quoted(head.header[i]) +
          " may not be a step; choose the steps with --columns, and the id with --sequence-column");
    }
  }
  return result;
}

}  // namespace viterbi::cli
