// Reads a table's rows, a step from each.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <deque>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "client/cli/input/cell_reader.h"
#include "client/cli/input/row_order.h"
#include "client/cli/input/table.h"
#include "client/cli/input/values.h"
#include "common/reading/cells.h"
#include "common/status_macros.h"
#include "common/text.h"

namespace viterbi::cli {
namespace {

constexpr size_t kMaxQuotedBytes = 1 << 20;

class TableReader final : public Reader {
 public:
  TableReader(ReaderSetup setup, TableHead head, ColumnRoles roles,
              std::unique_ptr<Dialect> dialect)
      : source_(setup.source),
        options_(std::move(setup.options)),
        head_(std::move(head)),
        roles_(std::move(roles)),
        dialect_(std::move(dialect)),
        row_(head_.syntax),
        values_(setup.wanted.symbols, options_,
                head_.width == 1 && source_.extension() == ".tsv" ? '\t' : head_.syntax.separator),
        order_(head_, roles_, options_.any_order || dialect_) {
    layout_ = std::move(setup.layout);
    layout_.many_sequences |= roles_.sequence || options_.split == Split::kBlankLines;
    std::vector<bool> observed(head_.width);
    for (const size_t column : roles_.observed) {
      observed[column] = true;
      const reading::Vocabulary* symbols =
          setup.wanted.mixed.empty() ? nullptr : setup.wanted.mixed[readers_.size()];
      readers_.emplace_back(
          column, symbols == nullptr
                      ? &values_
                      : &of_symbols_.emplace_back(symbols, options_, head_.syntax.separator));
      for (const Row& row : head_.rows) readers_.back().second->Learn(row.cells[column]);
    }
    for (size_t i = 0; i < head_.width; ++i) {
      const auto filled = [&](const Row& row) { return !row.cells[i].empty(); };
      const bool used = (!head_.header.empty() && !head_.header[i].empty()) ||
                        std::ranges::any_of(head_.rows, filled) || i == roles_.sequence ||
                        i == roles_.constraint || std::ranges::count(roles_.carried, i) > 0;
      other_columns_ |= used && !observed[i];
      if (used || observed[i]) least_width_ = i + 1;
    }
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
      } else if (roles_.sequence && row_[*roles_.sequence] != sequence_) {
        block.ends_sequence = true;
        break;
      }
      if (empty_rows_.empty()) {
        AddRow(block);
      } else {
        AddEmptyRow(block);
      }
    }
    if (finished_) VITERBI_RETURN_IF_ERROR(order_.Finish());
    if (finished_ && !open_ && layout_.many_sequences) return false;
    block.ends_sequence |= finished_;
    open_ &= !block.ends_sequence;
    block.sequence = sequence_;
    SetValues(numbers_, block.values);
    return true;
  }

  void StartSequence() override { order_.StartSequence(); }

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

  // Fails if rows without a date stand between the header and the first with one.
  absl::Status CheckFirstRow() const {
    if (!order_.dates() || head_.header.empty()) return absl::OkStatus();
    const size_t dates = *order_.dates();
    const Row& first = head_.rows[0];
    const auto is_word = [&](const auto& observed) {
      const auto& [i, reader] = observed;
      return !first.cells[i].empty() && !reader->open() && !reader->Knows(first.cells[i]);
    };
    if (reading::HasDigit(first.cells[dates]) ||
        !(reading::IsWord(first.cells[dates]) || std::ranges::any_of(readers_, is_word)))
      return absl::OkStatus();
    const Row& step = *std::ranges::find_if(
        head_.rows, [&](auto& row) { return reading::IsDate(row.cells[dates]); });
    return AtLine(first.line, "this row has no date, unlike the steps. " + IfHeaderGoesOn(step));
  }

 private:
  // Reads a line. Sets `have_row_` if it is a step; otherwise may mark `block` or finish.
  absl::Status ReadRow(Block& block) {
    std::string_view line;
    const Source::Got got = source_.NextLine(line, /*may_stall=*/block.steps > 0);
    if (got != Source::Got::kLine) {
      (got == Source::Got::kStalled ? stalled_ : finished_) = true;
      return source_.status();
    }
    line_ = source_.lines_read();
    if (dialect_) {
      const absl::StatusOr<Dialect::Line> kind = dialect_->Judge(line);
      if (!kind.ok()) return AtLine(line_, MessageOf(kind.status()));
      if (*kind == Dialect::Line::kNewSequence) block.ends_sequence = open_;
      if (*kind != Dialect::Line::kRow) return absl::OkStatus();
    } else if (line.starts_with('#') && values_.IsComment(line, head_.syntax, head_.width)) {
      return absl::OkStatus();
    }
    for (size_t bytes = 0; !row_.Split(line);) {
      bytes += line.size() + 1;
      if (bytes > kMaxQuotedBytes) return AtLine(line_, "a quote is not closed within 1 MiB");
      if (source_.NextLine(line, false) == Source::Got::kEnd) {
        VITERBI_RETURN_IF_ERROR(source_.status());
        return AtLine(line_, "a quote is never closed");
      }
    }
    size_t filled = row_.size();
    while (filled > 0 && row_[filled - 1].empty()) --filled;
    if (filled == 0) {
      TakeBlank(line, block);
      return absl::OkStatus();
    }
    if (!doubt_.ok()) return doubt_;
    inner_blank_lines_ += std::exchange(blank_lines_, 0);
    have_row_ = true;
    // A separator too many or too few at the end of a row is harmless.
    if (filled <= head_.width && row_.size() >= least_width_) return absl::OkStatus();
    return AtLine(line_, fmt::format("{} has {} cell(s), but the table has {} columns",
                                     Quoted(line), row_.size(), head_.width));
  }

  // A line without a value is nothing, a missing step or the end of a sequence.
  void TakeBlank(std::string_view line, Block& block) {
    // pandas writes a step with nothing observed as bare separators, and spreadsheets write blank
    // rows so. It is a step if no other column could have been filled, and if steps follow.
    const bool empty_cells = !other_columns_ && row_.size() == head_.width &&
                             (head_.width > 1 || !Trimmed(line).empty());
    const bool unsaid = options_.blank_lines == BlankLines::kAuto;
    const auto doubt = [&](const char* what) { doubt_.Update(AtLine(line_, what)); };
    if (options_.split == Split::kBlankLines &&
        !(empty_cells && options_.blank_lines == BlankLines::kMissing)) {
      if (empty_cells && unsaid && head_.width > 1) {
        doubt(
            "this row of empty cells could be a missing step or end a sequence; pass --blank-lines "
            "missing or --blank-lines skip");
      } else if (empty_cells && unsaid) {
        empty_rows_.push_back(line_);
      } else if (open_ && !empty_rows_.empty()) {
        doubt("a sequence ends in a row of empty cells; write NA for a missing step");
      } else {
        block.ends_sequence = open_;
      }
    } else if (empty_cells || (options_.blank_lines == BlankLines::kMissing && !roles_.sequence)) {
      empty_rows_.push_back(line_);
    } else if (unsaid && head_.syntax.separator == ' ' && !other_columns_ && !line.empty() &&
               line.size() + 1 == head_.width) {
      doubt(
          "this line of spaces could be a step with nothing observed; pass --blank-lines missing "
          "or --blank-lines skip");
    } else if (!roles_.sequence &&
               (open_ ||
                (head_.width == 1 && (!head_.header.empty() || source_.extension() == ".csv")))) {
      // Lengths that add up show that no step was lost.
      if (++blank_lines_ <= (head_.double_spaced ? 1 : 0) || !unsaid ||
          !options_.lengths_file.empty())
        return;
      if (values_.open() && options_.split == Split::kAuto) {
        doubt(
            "this blank line could end a sentence; pass --split blank-lines, or --blank-lines "
            "skip");
      } else if (head_.width == 1) {
        doubt(
            "in a table of one column, this blank line could be an empty cell; pass --blank-lines "
            "missing or "
            "--blank-lines skip, or --split blank-lines if it ends a sequence");
      }
    }
  }

  absl::Status OpenSequence() {
    open_ = true;
    order_.StartSequence();
    sequence_ = std::to_string(sequence_count_++);
    if (dialect_ && !dialect_->sequence.empty()) sequence_ = std::exchange(dialect_->sequence, {});
    if (!roles_.sequence) return absl::OkStatus();
    sequence_ = row_[*roles_.sequence];
    if (sequence_.empty()) return AtLine(line_, "the sequence column is empty");
    if (seen_.insert(sequence_).second) return absl::OkStatus();
    return AtLine(line_, fmt::format("sequence {} comes back after another; sort the rows so that "
                                     "each sequence's are together",
                                     Quoted(sequence_)));
  }

  void AddRow(Block& block) {
    for (const auto& [column, reader] : readers_) {
      if (!reader->Read(row_[column], numbers_.emplace_back()) && block.fault.ok())
        block.Spoil(Explain(column, *reader));
    }
    for (const size_t column : roles_.text) {
      if (!reading::HasDigit(row_[column]) || !reading::IsNumber(row_[column])) continue;
      block.Spoil(AtLine(
          line_,
          fmt::format(
              "{} was left out as text, but here it holds the number {}; choose with --columns",
              head_.NameOf(column), row_[column])));
    }
    if (const absl::Status order = order_.Add(row_, line_); !order.ok()) block.Spoil(order);
    for (const size_t column : roles_.carried) block.carried.emplace_back(row_[column]);
    if (dialect_) {
      const absl::Status place = dialect_->Locate(row_, block.carried);
      if (!place.ok()) block.Spoil(AtLine(line_, MessageOf(place)));
    }
    // CoNLL-U has "_" for a field that is not given.
    if (roles_.constraint && !row_[*roles_.constraint].empty() &&
        !(dialect_ && row_[*roles_.constraint] == "_")) {
      block.known_states.push_back({block.steps, std::string(row_[*roles_.constraint])});
    }
    block.MarkLine(line_);
    ++block.steps;
    have_row_ = false;
  }

  void AddEmptyRow(Block& block) {
    numbers_.resize(numbers_.size() + roles_.observed.size(), kMissing);
    block.carried.resize(block.carried.size() + layout_.carried.size());
    block.MarkLine(empty_rows_.front());
    empty_rows_.pop_front();
    ++block.steps;
  }

  absl::Status Explain(size_t column, const CellReader& reader) const {
    const std::string_view cell = row_[column];
    const std::string place = head_.width > 1 ? fmt::format("in {}, ", head_.NameOf(column)) : "";
    if (!head_.header.empty() && cell == head_.header[column]) {
      return AtLine(line_, "the header comes again; give each table as a file of its own");
    }
    std::string message = place + reader.Explain(cell);
    if (dialect_ || head_.rows.empty() || line_ != head_.rows[0].line)
      return AtLine(line_, message);
    if (head_.header.empty())
      return AtLine(line_, message + ". If this line is a header, pass --header yes");
    const auto step = std::ranges::find_if(
        head_.rows, [&](auto& row) { return reader.Knows(row.cells[column]); });
    if (step == head_.rows.end() || order_.dates() || reader.open()) return AtLine(line_, message);
    return AtLine(line_, message + ". " + IfHeaderGoesOn(*step));
  }

  // A header may go on, with units or a ticker.
  std::string IfHeaderGoesOn(const Row& first_step) const {
    std::vector<size_t> numbers = roles_.observed;
    for (size_t& number : numbers) ++number;
    return fmt::format(
        "If the header goes on here, pass --skip-lines {} --columns {}, and give other columns by "
        "number",
        first_step.line - 1, fmt::join(numbers, ","));
  }

  Source& source_;
  const InputOptions options_;
  const TableHead head_;
  const ColumnRoles roles_;
  const std::unique_ptr<Dialect> dialect_;
  Splitter row_;
  CellReader values_;
  // For columns of symbols beside others; and each observed column with its reader.
  std::deque<CellReader> of_symbols_;
  std::vector<std::pair<size_t, CellReader*>> readers_;
  RowOrder order_;
  // Whether some column is filled but not observed, and the cells up to the last one in use.
  bool other_columns_ = false;
  size_t least_width_ = 0;

  // Whether `row_` is a step that no block has taken yet.
  bool have_row_ = false;
  int64_t line_ = 0;
  // Since the last step: the lines of the empty rows, the blank lines, and why they cannot be read
  // if a step follows.
  std::deque<int64_t> empty_rows_;
  int64_t blank_lines_ = 0;
  absl::Status doubt_;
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

MaybeReader OpenRows(ReaderSetup setup, TableHead head, std::unique_ptr<Dialect> dialect) {
  VITERBI_ASSIGN_OR_RETURN(ColumnRoles roles, AssignColumns(head, setup));
  auto reader = std::make_unique<TableReader>(std::move(setup), std::move(head), std::move(roles),
                                              std::move(dialect));
  VITERBI_RETURN_IF_ERROR(reader->CheckFirstRow());
  return reader;
}

MaybeReader OpenTable(ReaderSetup setup) {
  VITERBI_ASSIGN_OR_RETURN(TableHead head, ReadTableHead(setup));
  if (head.rows.empty() && head.header.empty())
    return absl::InvalidArgumentError("it has no rows, or a quote is never closed");
  return OpenRows(std::move(setup), std::move(head), nullptr);
}

}  // namespace viterbi::cli
