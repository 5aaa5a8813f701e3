#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "client/cli/input/cell_reader.h"
#include "client/cli/input/columns.h"
#include "client/cli/input/formats.h"
#include "client/cli/input/row_splitter.h"
#include "client/cli/input/table_sample.h"
#include "client/cli/input/values.h"
#include "client/cli/text.h"
#include "common/status_macros.h"

namespace viterbi::cli {
namespace {

constexpr size_t kMaxQuotedBytes = 1 << 20;

class TableReader final : public Reader {
 public:
  TableReader(ReaderSetup setup, TableHead head, ColumnRoles roles)
      : source_(setup.source),
        head_(std::move(head)),
        roles_(std::move(roles)),
        blank_ends_sequence_(setup.options.split == Split::kBlankLines),
        blank_is_missing_(setup.options.blank_lines == BlankLines::kMissing),
        splitter_(head_.separator, setup.symbols.has_value()),
        values_(std::move(setup.symbols), setup.options, head_.separator) {
    layout_ = std::move(setup.layout);
    layout_.many_sequences = roles_.sequence || blank_ends_sequence_;
    // ChromHMM's files begin with the cell type and the chromosome.
    if (head_.title.size() == 2 && head_.title[1].starts_with("chr"))
      layout_.title = head_.title[1];
    for (const std::vector<std::string>& row : head_.rows) {
      for (const size_t column : roles_.observed) values_.Learn(row[column]);
    }
    observed_.resize(head_.width);
    for (const size_t column : roles_.observed) observed_[column] = true;
    for (size_t column = 0; column < head_.width; ++column) {
      const auto filled = [&](const auto& row) { return !row.empty() && !row[column].empty(); };
      if (observed_[column]) continue;
      if (filled(head_.header) || std::ranges::any_of(head_.rows, filled)) other_columns_ = true;
    }
    may_have_totals_ = values_.symbols() == nullptr && !observed_[0];
    first_line_ = source_.lines_read() + 1;
    blank_doubt_ = DoubtAboutBlankLines(setup.options);
    spaces_may_be_cells_ = head_.separator == ' ' && !other_columns_ && !blank_ends_sequence_ &&
                           setup.options.blank_lines == BlankLines::kAuto;
  }

  absl::StatusOr<bool> Next(int64_t max_steps, Block& block) override {
    if (finished_) return false;
    numbers_.clear();
    stalled_ = false;
    while (block.steps < max_steps && !block.ends_sequence && !stalled_ && !finished_) {
      if (!have_row_) VITERBI_RETURN_IF_ERROR(ReadRow(block));
      if (!have_row_) continue;
      if (!open_) {
        VITERBI_RETURN_IF_ERROR(OpenSequence());
      } else if (roles_.sequence && splitter_.cells()[*roles_.sequence] != sequence_) {
        block.ends_sequence = true;
        break;
      }
      if (empty_rows_.empty()) {
        AddRow(block);
      } else {
        AddEmptyRow(block);
      }
    }
    if (finished_ && !open_ && layout_.many_sequences) return false;
    block.ends_sequence |= finished_;
    open_ &= !block.ends_sequence;
    block.sequence = sequence_;
    SetValues(numbers_, block.values);
    return true;
  }

  std::vector<std::string> Notes() const override {
    std::vector<std::string> notes;
    if (inner_blank_lines_ > 0) {
      notes.push_back(
          fmt::format("{} blank line(s) between rows were skipped; see --blank-lines and --split",
                      inner_blank_lines_));
    }
    if (!empty_rows_.empty()) {
      notes.push_back(fmt::format(
          "{} row(s) of empty cells at the end were skipped; write NA for a missing step",
          empty_rows_.size()));
    }
    return notes;
  }

 private:
  // Why a blank line between this table's rows cannot just be skipped; empty if it can.
  std::string_view DoubtAboutBlankLines(const InputOptions& options) const {
    // Lengths that add up show that no step was lost.
    if (options.blank_lines != BlankLines::kAuto || !options.lengths_file.empty()) return "";
    if (values_.symbols() != nullptr && values_.symbols()->has_unknown() &&
        options.split == Split::kAuto) {
      return "this blank line could end a sentence; pass --split blank-lines, or --blank-lines "
             "skip";
    }
    // Spreadsheets and `cut` write a lone column's empty cell so.
    if (head_.width == 1) {
      return "in a table of one column, this blank line could be an empty cell; pass --blank-lines "
             "missing or --blank-lines skip, or --split blank-lines if it ends a sequence";
    }
    return "";
  }

  // Above a table that is typed, a blank line is only that. A spreadsheet writes none by itself.
  bool MayStartWithEmptyCell() const {
    return head_.width == 1 && (!head_.header.empty() || source_.extension() == ".csv");
  }

  // Reads a line. Sets `have_row_` if it is data; otherwise may mark `block` or finish.
  absl::Status ReadRow(Block& block) {
    std::string_view line;
    const Source::Got got = source_.NextLine(line, /*may_stall=*/block.steps > 0);
    if (got != Source::Got::kLine) {
      (got == Source::Got::kStalled ? stalled_ : finished_) = true;
      return source_.status();
    }
    line_ = source_.lines_read();
    if (line.starts_with('#') && IsComment(line)) return absl::OkStatus();
    for (size_t bytes = 0; !splitter_.Split(line);) {
      bytes += line.size() + 1;
      if (bytes > kMaxQuotedBytes) return AtLine(line_, "a quote is not closed within 1 MiB");
      if (source_.NextLine(line, false) == Source::Got::kEnd) {
        VITERBI_RETURN_IF_ERROR(source_.status());
        return AtLine(line_, "a quote is never closed");
      }
    }
    const std::span<const std::string_view> cells = splitter_.cells();
    if (std::ranges::all_of(cells, &std::string_view::empty)) {
      // pandas writes a step with nothing observed as bare separators, and spreadsheets write blank
      // rows so. It is a step if no other column could have been filled, and if data follows.
      const bool empty_cells = cells.size() == head_.width && !other_columns_ &&
                               (head_.width > 1 || !Trimmed(line).empty());
      const bool bare_spaces =
          spaces_may_be_cells_ && line.size() + 1 == head_.width && !line.empty();
      if (bare_spaces && first_bare_spaces_ == 0) first_bare_spaces_ = line_;
      if (empty_cells || bare_spaces || (blank_is_missing_ && !layout_.many_sequences)) {
        empty_rows_.push_back(line_);
      } else if (blank_ends_sequence_) {
        block.ends_sequence = open_;
      } else if (!roles_.sequence && (open_ || MayStartWithEmptyCell())) {
        if (blank_lines_++ == 0) first_blank_line_ = line_;
      }
      return absl::OkStatus();
    }
    if (roles_.observed.empty())
      return AtLine(line_, "the table starts too late; see --skip-lines");
    if (first_bare_spaces_ != 0) {
      return AtLine(first_bare_spaces_,
                    "this line of spaces could be a step with nothing observed; pass --blank-lines "
                    "missing or --blank-lines skip");
    }
    if (blank_lines_ > (head_.double_spaced ? 1 : 0) && !blank_doubt_.empty()) {
      return AtLine(first_blank_line_, blank_doubt_);
    }
    inner_blank_lines_ += std::exchange(blank_lines_, 0);
    have_row_ = true;
    return cells.size() == head_.width ? absl::OkStatus() : CheckOddWidth(line);
  }

  bool IsComment(std::string_view line) const {
    // So a spreadsheet shows a number that is too wide for its column.
    if (head_.width == 1 && line.size() > 1 && line.find_first_not_of('#') == line.npos) {
      return false;
    }
    return MayBeComment(line, values_.symbols()) &&
           (line.starts_with("# ") || head_.width == 1 ||
            SplitLine(line, head_.separator).size() != head_.width);
  }

  // A stray separator at the end of a row is harmless.
  absl::Status CheckOddWidth(std::string_view line) const {
    const std::span<const std::string_view> cells = splitter_.cells();
    const size_t last = head_.width - 1;
    const bool last_unused = !observed_[last] && last != roles_.sequence &&
                             last != roles_.constraint &&
                             std::ranges::count(roles_.carried, last) == 0 &&
                             (head_.header.empty() || head_.header[last].empty()) &&
                             (head_.rows.empty() || head_.rows[0][last].empty());
    if (cells.size() > head_.width
            ? std::ranges::all_of(cells.subspan(head_.width), &std::string_view::empty)
            : cells.size() == last && last_unused) {
      return absl::OkStatus();
    }
    return AtLine(line_, fmt::format("{} has {} cell(s), but the table has {} columns",
                                     Quoted(line), cells.size(), head_.width));
  }

  absl::Status OpenSequence() {
    open_ = true;
    if (!roles_.sequence) {
      sequence_ = std::to_string(sequence_count_++);
      return absl::OkStatus();
    }
    sequence_ = splitter_.cells()[*roles_.sequence];
    if (sequence_.empty()) return AtLine(line_, "the sequence column is empty");
    if (seen_.insert(sequence_).second) return absl::OkStatus();
    return AtLine(line_, fmt::format("sequence {} comes back after another; sort the rows so that "
                                     "each sequence's are together",
                                     Quoted(sequence_)));
  }

  void AddRow(Block& block) {
    const std::span<const std::string_view> cells = splitter_.cells();
    for (const size_t column : roles_.observed) {
      double value = 0;
      if (!values_.Read(cells[column], value) && block.fault.ok()) block.Spoil(Explain(column));
      numbers_.push_back(value);
    }
    if (may_have_totals_ && cells[0].size() >= 3 && cells[0][0] >= 'A') CheckForTotals(block);
    for (const size_t column : roles_.carried) block.carried.emplace_back(cells[column]);
    if (roles_.constraint && !cells[*roles_.constraint].empty()) {
      block.known_states.push_back({block.steps, std::string(cells[*roles_.constraint])});
    }
    block.MarkLine(line_);
    ++block.steps;
    have_row_ = false;
  }

  void AddEmptyRow(Block& block) {
    numbers_.resize(numbers_.size() + roles_.observed.size(), kMissing);
    block.carried.resize(block.carried.size() + roles_.carried.size());
    block.MarkLine(empty_rows_.front());
    empty_rows_.pop_front();
    ++block.steps;
  }

  void CheckForTotals(Block& block) const {
    const std::string_view cell = splitter_.cells()[0];
    for (const char* word :
         {"total", "totals", "total:", "grand total", "sum", "average", "mean"}) {
      if (absl::EqualsIgnoreCase({cell.data(), cell.size()}, word)) {
        block.Spoil(AtLine(line_, Quoted(cell) + " starts a row of totals; remove it"));
      }
    }
  }

  absl::Status Explain(size_t column) const {
    std::string message = values_.Explain(splitter_.cells()[column]);
    if (head_.width > 1) message = fmt::format("in {}, {}", ColumnName(head_, column), message);
    if (head_.header.empty() && line_ == first_line_) {
      message += ". If this line is a header, pass --header yes";
    }
    return AtLine(line_, message);
  }

  Source& source_;
  const TableHead head_;
  const ColumnRoles roles_;
  const bool blank_ends_sequence_;
  const bool blank_is_missing_;
  std::string_view blank_doubt_;
  RowSplitter splitter_;
  CellReader values_;
  // By column.
  std::vector<bool> observed_;
  bool other_columns_ = false;
  bool may_have_totals_ = false;
  bool spaces_may_be_cells_ = false;
  int64_t first_line_ = 0;

  // The row in `splitter_` is data that no block has taken yet.
  bool have_row_ = false;
  int64_t line_ = 0;
  // The lines of the empty rows since the last data row.
  std::deque<int64_t> empty_rows_;
  // Likewise since the last data row.
  int64_t blank_lines_ = 0;
  int64_t first_blank_line_ = 0;
  int64_t first_bare_spaces_ = 0;
  int64_t inner_blank_lines_ = 0;
  std::vector<double> numbers_;

  bool open_ = false;
  bool stalled_ = false;
  bool finished_ = false;
  std::string sequence_;
  int64_t sequence_count_ = 0;
  absl::flat_hash_set<std::string> seen_;
};

}  // namespace

MaybeReader OpenTable(ReaderSetup setup) {
  const InputOptions& options = setup.options;
  const Symbols* symbols = setup.symbols ? &*setup.symbols : nullptr;
  TableClues clues = {options, symbols, setup.layout.columns, setup.layout.columns.size()};
  for (const auto& names : {options.columns, options.carry,
                            std::vector{options.sequence_column, options.constraint_column}}) {
    clues.names.insert(clues.names.end(), names.begin(), names.end());
  }
  std::erase_if(clues.names, [](const std::string& name) {
    return name.find_first_not_of("0123456789-") == std::string::npos;
  });
  if (setup.model.info().emission() == "scores") {
    clues.states.assign(setup.model.names().states().begin(), setup.model.names().states().end());
  }
  VITERBI_ASSIGN_OR_RETURN(TableHead head, ReadTableHead(setup.source, clues));
  ColumnRoles roles;
  if (head.rows.empty() && head.header.empty()) {
    // An empty file has no columns to choose from.
    setup.layout.carried = options.carry;
  } else {
    VITERBI_ASSIGN_OR_RETURN(roles,
                             AssignColumns(head, setup.model, symbols, options, setup.layout));
  }
  return std::make_unique<TableReader>(std::move(setup), std::move(head), std::move(roles));
}

}  // namespace viterbi::cli
