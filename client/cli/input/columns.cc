// Gives the columns of a table their roles, by the flags and then by the model.

#include <fmt/core.h>

#include <algorithm>

#include "client/cli/input/table.h"
#include "common/status_macros.h"
#include "common/text.h"

namespace viterbi::cli {
namespace {

using Columns = std::vector<size_t>;
using Names = std::vector<std::string>;

absl::Status Refuse(const std::string& message) { return absl::InvalidArgumentError(message); }

absl::StatusOr<std::optional<size_t>> FindOne(const TableHead& head, std::string_view flag,
                                              const std::string& name) {
  if (name.empty()) return std::nullopt;
  VITERBI_ASSIGN_OR_RETURN(const Columns columns, FindColumns(head, flag, {name}));
  if (columns.size() > 1) return Refuse(fmt::format("{} takes one column", flag));
  return columns[0];
}

// --columns go to the model's in order, unless they are named after them.
absl::StatusOr<Columns> Chosen(const TableHead& head, const ReaderSetup& setup) {
  const reading::Wanted& wanted = setup.wanted;
  VITERBI_ASSIGN_OR_RETURN(Columns columns, FindColumns(head, "--columns", setup.options.columns));
  if (columns.size() != wanted.count) {
    return Refuse(fmt::format("--columns gives {} columns, but the model takes {}", columns.size(),
                              wanted.count));
  }
  Names headings;
  for (const size_t column : columns)
    headings.push_back(head.header.empty() ? "" : head.header[column]);
  // Columns of one name can only go by their order.
  const auto found = reading::MatchNames(wanted.names, headings).value_or(std::vector<int32_t>());
  Columns ordered;
  bool in_order = true;
  for (int32_t i = 0; const int32_t match : found) {
    if (match != reading::kNoColumn) ordered.push_back(columns[match]);
    in_order &= match == reading::kNoColumn || match == i;
    ++i;
  }
  if (ordered.size() == columns.size()) return ordered;
  if (in_order) return columns;
  return Refuse("--columns must follow the model's order: " + QuotedList(wanted.names));
}

std::string Remedy(const TableHead& head, const reading::Wanted& wanted) {
  std::string remedy = wanted.count > 1 ? "Choose them in the model's order with --columns"
                                        : "Choose with --columns";
  if (wanted.names.size() > 1 && !wanted.names_are_states)
    remedy += ", or do without a feature with --missing-features";
  if (wanted.count > 1 || head.width == 1) return remedy;
  if (wanted.symbols == nullptr && head.syntax.separator == ',' && head.width == 2 &&
      head.header.empty()) {
    return remedy + ", or pass --decimal comma if these are decimal commas";
  }
  return head.width == 2 ? remedy : remedy + ", or pass --split lines if each row is a sequence";
}

}  // namespace

std::string TableHead::NameOf(size_t column) const {
  return header.empty() || header[column].empty() ? fmt::format("column {}", column + 1)
                                                  : header[column];
}

reading::Content TableHead::ContentOf(size_t column, const ReaderSetup& setup) const {
  std::vector<std::string_view> cells;
  cells.reserve(rows.size());
  for (const Row& row : rows) {
    const bool missing = std::ranges::count(setup.options.missing_values, row.cells[column]) > 0;
    cells.emplace_back(missing ? "NA" : std::string_view(row.cells[column]));
  }
  for (const reading::Vocabulary* symbols : setup.wanted.mixed) {
    if (symbols != nullptr && reading::ContentOf(cells, symbols) == reading::Content::kSymbols)
      return reading::Content::kOther;
  }
  return reading::ContentOf(cells, setup.wanted.symbols);
}

absl::StatusOr<Columns> FindColumns(const TableHead& head, std::string_view flag,
                                    const Names& names) {
  const auto found = reading::MatchNames(names, head.header);
  if (!found.ok())
    return Refuse(fmt::format("{}: {}; choose by number", flag, MessageOf(found.status())));
  Columns columns;
  for (size_t i = 0; i < names.size(); ++i) {
    const size_t dash = names[i].find('-');
    const int64_t first = ParseIndex(names[i].substr(0, dash)).value_or(0);
    const int64_t last = ParseIndex(names[i].substr(dash + 1)).value_or(0);
    const bool numbers = first >= 1 && first <= last && last <= static_cast<int64_t>(head.width);
    // The range "2-3" matches the heading "23" loosely.
    if (const int32_t match = (*found)[i];
        match != reading::kNoColumn && (!numbers || head.header[match] == names[i])) {
      columns.push_back(match);
    } else if (numbers) {
      for (int64_t number = first; number <= last; ++number) columns.push_back(number - 1);
    } else {
      return Refuse(fmt::format("{}: no column {}; {}", flag, Quoted(names[i]),
                                reading::Describe(head.header, head.width)));
    }
  }
  return columns;
}

absl::StatusOr<ColumnRoles> AssignColumns(const TableHead& head, ReaderSetup& setup) {
  const InputOptions& options = setup.options;
  const reading::Wanted& wanted = setup.wanted;
  ColumnRoles roles;
  auto carried = FindColumns(head, "--carry", options.carry);
  // As with text and tokens, "symbol" stands for the observation, unless a column has that name.
  const bool carries_symbol =
      !carried.ok() && wanted.symbols != nullptr && options.carry == Names{"symbol"};
  if (!carries_symbol) {
    VITERBI_ASSIGN_OR_RETURN(roles.carried, std::move(carried));
  }
  VITERBI_ASSIGN_OR_RETURN(roles.sequence,
                           FindOne(head, "--sequence-column", options.sequence_column));
  VITERBI_ASSIGN_OR_RETURN(roles.constraint,
                           FindOne(head, "--constraint-column", options.constraint_column));
  if (options.columns.empty()) {
    reading::Table table = {head.header, {}, {}, roles.carried};
    for (size_t i = 0; i < head.width; ++i) {
      table.contents.push_back(head.ContentOf(i, setup));
      if (i == roles.sequence || i == roles.constraint) table.taken.push_back(i);
    }
    const auto choice = reading::ChooseColumns(wanted, table);
    if (!choice.ok())
      return Refuse(fmt::format("{}. {}", MessageOf(choice.status()), Remedy(head, wanted)));
    static_cast<reading::Choice&>(roles) = *choice;
  } else {
    VITERBI_ASSIGN_OR_RETURN(roles.observed, Chosen(head, setup));
  }

  Layout& layout = setup.layout;
  for (size_t i = 0; i < wanted.count; ++i) {
    if (layout.columns[i].empty()) layout.columns[i] = head.NameOf(roles.observed[i]);
  }
  // The coordinates come anyway.
  std::erase_if(roles.carried,
                [&](size_t i) { return layout.has_coordinates && (i == 1 || i == 2); });
  for (const size_t column : roles.carried) layout.carried.push_back(head.NameOf(column));
  if (carries_symbol) {
    roles.carried = roles.observed;
    layout.carried = options.carry;
  }
  if (layout.has_coordinates) layout.carried.insert(layout.carried.end(), {"start", "end"});
  return roles;
}

}  // namespace viterbi::cli
