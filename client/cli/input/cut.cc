#include "client/cli/input/cut.h"

#include <map>
#include <tuple>

#include "common/reading/cells.h"
#include "common/text.h"

namespace viterbi::cli {
namespace {

using Lines = std::span<const std::string_view>;

Cut CutBy(char separator, const ReaderSetup& setup, const CellReader& values, Lines lines) {
  Cut cut = {SyntaxOf(setup, separator, lines)};
  Splitter splitter(cut.syntax);
  // By whether the rows have a value, and their width.
  std::map<std::pair<bool, size_t>, size_t> counts;
  const int64_t above = setup.source.lines_read();
  for (int64_t i = 0; i < std::ssize(lines); ++i) {
    Row row = {above + i + 1, 0, {}, lines[i]};
    const bool hash = row.text.starts_with('#');
    if (Trimmed(row.text).empty()) continue;
    while (!hash && i < std::ssize(lines) && !splitter.Split(lines[i])) ++i;
    if (i == std::ssize(lines)) break;
    row.last_line = above + i + 1;
    row.cells = hash ? SplitLine(row.text, cut.syntax) : splitter.Copy();
    if (!row.text.starts_with("# ")) ++counts[{values.KnowsAny(row.cells), row.cells.size()}];
    cut.rows.push_back(std::move(row));
  }
  // In a tie a short row is likelier than a long one, but a title has more spaces than a row.
  for (std::pair<bool, size_t> most; const auto& [kind, count] : counts) {
    if (std::pair(kind.first, count + (separator == ' ' ? 0 : 1)) <= most) continue;
    most = {kind.first, count};
    cut.width = kind.second;
  }
  std::erase_if(cut.rows,
                [&](auto& row) { return values.IsComment(row.text, cut.syntax, cut.width); });

  const auto has_value = [&](size_t row) {
    // Where any word is a value, a title shows only by the empty cells after it.
    return values.KnowsAny(cut.rows[row].cells) ||
           (values.open() && cut.Filled(row) > (cut.width > 1 ? 1 : 0));
  };
  while (cut.first < cut.rows.size() && !(cut.IsFull(cut.first) && has_value(cut.first)))
    ++cut.first;
  // A row with a date or an id like the next one's is a step, whatever its values are.
  const auto is_like_next = [&](size_t i, const std::string& cell) {
    return reading::HasDigit(cell) &&
           reading::Shape(cell) == reading::Shape(cut.rows[cut.first].cells[i]);
  };
  while (cut.first > 0 && cut.first < cut.rows.size() && cut.IsFull(cut.first - 1) &&
         cut.AnyCell(cut.first - 1, is_like_next))
    --cut.first;
  return cut;
}

}  // namespace

std::optional<std::vector<std::string>> Cut::AsHeader(size_t row, bool may_lack_first) const {
  std::vector<std::string> cells = rows[row].cells;
  while (cells.size() > width && cells.back().empty()) cells.pop_back();
  if (cells.size() + 1 == width && AllBelow(row, width - 1, std::mem_fn(&std::string::empty))) {
    cells.emplace_back();
  } else if (cells.size() + 1 == width && may_lack_first) {
    cells.emplace(cells.begin());
  }
  return cells.size() == width ? std::optional(cells) : std::nullopt;
}

std::vector<Cut> CutsOf(const ReaderSetup& setup, const CellReader& values, Lines lines) {
  if (setup.options.separator != 0) return {CutBy(setup.options.separator, setup, values, lines)};
  const std::string& extension = setup.source.extension();
  std::vector<Cut> cuts;
  // The order settles a tie. Commas may be decimal marks, and any text has spaces.
  for (const char separator : std::string_view(extension == ".csv" ? ";,\t| " : "\t;,| ")) {
    // Unless something names a column, a line of any words is a sentence.
    if (separator == ' ' && values.open() && !setup.options.NamesColumns() &&
        setup.wanted.names.empty())
      continue;
    if (std::ranges::none_of(lines, [&](auto line) { return line.find(separator) != line.npos; }))
      continue;
    if (Cut cut = CutBy(separator, setup, values, lines); cut.width > 1)
      cuts.push_back(std::move(cut));
  }
  cuts.push_back(CutBy(kNoSeparator, setup, values, lines));
  return cuts;
}

const Cut& BestCut(const ReaderSetup& setup, const CellReader& values,
                   const std::vector<Cut>& cuts) {
  const auto has_value = [&](const Row& row) { return values.KnowsAny(row.cells); };
  const auto is_readable = [&](const std::string& cell) {
    return !reading::HasDigit(cell) || values.Knows(cell) || reading::IsDate(cell);
  };
  const auto header_fits = [](const Cut& cut) {
    return cut.first == 0 || cut.first == cut.rows.size() || cut.AsHeader(cut.first - 1, false);
  };
  const Cut& best = *std::ranges::max_element(cuts, {}, [&](const Cut& cut) {
    const auto readable = std::ranges::count_if(cut.rows, [&](const Row& row) {
      return row.cells.size() == cut.width && std::ranges::all_of(row.cells, is_readable);
    });
    return std::tuple(std::ranges::any_of(cut.rows, has_value), cut.width > 1, header_fits(cut),
                      readable);
  });
  // "flow" above "1,5" and "2,25" is one column, with decimal commas.
  const InputOptions& options = setup.options;
  const Cut& whole = cuts.back();
  const bool one_column =
      best.syntax.separator == ',' && setup.wanted.symbols == nullptr && setup.wanted.count == 1 &&
      !options.NamesColumns() && (options.decimal_mark == ',' || !header_fits(best)) &&
      whole.first < whole.rows.size() &&
      std::ranges::all_of(std::span(whole.rows).subspan(whole.first), has_value);
  return one_column ? whole : best;
}

}  // namespace viterbi::cli
