// Finds the header and the ids of a table that has a row for each sequence.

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

// As in "t1,t2" and "V1,V2".
bool EndsNumbered(const Cells& cells) {
  return cells.size() > 1 && reading::HasDigit(cells.back()) &&
         Shape(cells.back()) == Shape(cells.end()[-2]);
}

absl::StatusOr<bool> IsHeader(const ReaderSetup& setup, const CellReader& values,
                              const Cells& cells) {
  const InputOptions& options = setup.options;
  if (options.header != Header::kAuto) return options.header == Header::kPresent;
  if (IsColumnName(options.sequence_column) || std::ranges::any_of(options.columns, IsColumnName))
    return true;
  // pandas numbers the columns, and may write an index or an id before them.
  const size_t first = ParseIndex(cells[0]) ? 0 : 1;
  bool counts = cells.size() > first + 1 && (first == 1 || setup.source.has_table_extension());
  for (size_t i = first; i < cells.size(); ++i) counts &= cells[i] == std::to_string(i - first);
  if (!counts && (values.KnowsAny(cells) ||
                  (values.open() && !EndsNumbered(cells) && !setup.source.has_table_extension())))
    return false;
  if (!counts && (EndsNumbered(cells) || setup.wanted.symbols == nullptr)) return true;
  return AtLine(setup.source.lines_read() + 1,
                "the first row could be a header, such as pandas' header, or a sequence; pass "
                "--header yes or --header no");
}

// Whether a column before the steps names the rows.
bool IsId(const TableHead& head, size_t column, const ReaderSetup& setup) {
  const reading::Vocabulary* symbols = setup.wanted.symbols;
  const std::string& heading = head.header[column];
  const std::string word = NameKey(heading.substr(heading.find_last_of(" _-.") + 1));
  if (heading.empty() || word == "id" || word == "subject") return true;
  if (Shape(heading) == Shape(head.header.back())) return false;
  const Content content = head.ContentOf(column, setup);
  if (symbols != nullptr && head.ContentOf(column + 1, setup) == Content::kSymbols &&
      content != Content::kSymbols) {
    return EndsNumbered(head.header) || content != Content::kWords;
  }
  return content == Content::kOther || (symbols == nullptr && content == Content::kWords) ||
         (content == Content::kCounter && head.rows.size() > 2);
}

}  // namespace

absl::StatusOr<LineHead> ReadLineHead(const ReaderSetup& setup) {
  Source& source = setup.source;
  const InputOptions& options = setup.options;
  const reading::Vocabulary* symbols = setup.wanted.symbols;
  constexpr size_t kLineBytes = 1 << 20;
  std::vector<std::string_view> lines = FirstLines(source, 1, kLineBytes);
  LineHead result = {ListSyntax(setup, lines)};
  const bool flagged = !options.columns.empty() || !options.sequence_column.empty() ||
                       options.header == Header::kPresent;
  const bool cells = result.syntax.separator != ' ' ||
                     (!lines.empty() && result.syntax.quoting && lines[0].starts_with('"')) ||
                     source.has_table_extension();
  if (lines.empty() || !(flagged || cells)) return result;

  const CellReader values(symbols, options, result.syntax.separator);
  TableHead head = {result.syntax};
  const Cells top = SplitLine(lines[0], head.syntax);
  VITERBI_ASSIGN_OR_RETURN(const bool has_header, IsHeader(setup, values, top));
  if (!has_header && !flagged) return result;
  if (has_header) {
    head.header = top;
    for (std::string_view line; source.NextLine(line, false) == Source::Got::kLine &&
                                (Trimmed(line).empty() || line.starts_with("# "));) {
    }
    lines = FirstLines(source, 1, kLineBytes);
  }
  for (const std::string_view line : lines) {
    head.rows.push_back({0, 0, SplitLine(line, head.syntax)});
    head.width = std::max(head.width, head.rows.back().cells.size());
  }
  // R gives its row names no heading.
  if (has_header && head.width == top.size() + 1 && lines[0].starts_with('"'))
    head.header.emplace(head.header.begin());
  if (has_header) head.width = head.header.size();
  for (Row& row : head.rows) row.cells.resize(head.width);

  size_t first_step = 0;
  while (has_header && first_step + 1 < head.width && IsId(head, first_step, setup))
    result.id = first_step++;
  if (!options.sequence_column.empty()) {
    VITERBI_ASSIGN_OR_RETURN(const auto id,
                             FindColumns(head, "--sequence-column", {options.sequence_column}));
    result.id = id[0];
  }
  VITERBI_ASSIGN_OR_RETURN(const auto chosen, FindColumns(head, "--columns", options.columns));
  if (!std::ranges::is_sorted(chosen))
    return absl::InvalidArgumentError("with --split lines, --columns must be in the file's order");
  result.is_step.assign(head.width, chosen.empty());
  result.more_steps = chosen.empty() && !has_header;
  result.header_width = has_header ? head.width : SIZE_MAX;
  for (size_t i = 0; i < head.width && chosen.empty(); ++i) {
    result.is_step[i] = i >= first_step && i != result.id;
    // An age or a group would be read as a step. Only symbols' names show that a column is none.
    const bool unlike =
        has_header &&
        (EndsNumbered(top) ? Shape(head.header[i]) != Shape(top.back())
                           : !result.id && head.ContentOf(i, setup) != Content::kSymbols && i == 0);
    if (result.is_step[i] && unlike) {
      return absl::InvalidArgumentError(
          Quoted(head.header[i]) +
          " may not be a step; choose the steps with --columns, and the id with --sequence-column");
    }
  }
  for (const size_t column : chosen) result.is_step[column] = true;
  return result;
}

}  // namespace viterbi::cli
