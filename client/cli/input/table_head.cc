#include "client/cli/input/table_head.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <set>

#include "absl/strings/ascii.h"
#include "client/cli/input/header_signs.h"
#include "client/cli/input/numbers.h"
#include "client/cli/input/table_sample.h"
#include "client/cli/text.h"
#include "common/status_macros.h"

namespace viterbi::cli {
namespace {

using Cells = std::vector<std::string>;

constexpr size_t kMaxHeadLines = 5000;

bool StartsLikeNumber(std::string_view text) {
  const size_t digit = text.find_first_not_of("+-.");
  return digit != std::string_view::npos && absl::ascii_isdigit(text[digit]);
}

bool IsDoubleSpaced(std::span<const SampleRow> rows) {
  const auto touch = [](const SampleRow& a, const SampleRow& b) { return a.end_line == b.line; };
  return rows.size() > 2 && std::ranges::adjacent_find(rows, touch) == rows.end();
}

// Where a table starts, as indices into the sample's rows.
struct Start {
  size_t data = 0;
  Cells header;
};

// Tells titles, the header and the data apart. It may refuse, but never passes over a line that
// could be data.
class StartFinder {
 public:
  StartFinder(const TableSample& sample, const TableClues& clues, const Source& source)
      : sample_(sample), rows_(sample.rows), clues_(clues), source_(source) {
    for (const std::string& name : clues.names) keys_.insert(NameKey(name));
  }

  absl::StatusOr<Start> Find() const {
    const size_t first = NextRow(0);
    if (clues_.options.header == Header::kAbsent) return Start{.data = first, .header = {}};
    if (std::optional<Start> named = FindByNames()) return *std::move(named);
    if (std::optional<Cells> names = HeaderInComment(first)) return Start{first, *std::move(names)};
    if (clues_.options.header == Header::kPresent) {
      for (size_t row = first; row < rows_.size(); row = NextRow(row + 1)) {
        if (auto names = AsHeader(rows_[row], true)) return Start{NextRow(row + 1), *names};
        if (IsData(rows_[row])) return Refuse(row, "the header is not as wide as the table");
      }
    }
    size_t data = first;
    while (data < rows_.size() && !IsData(rows_[data])) data = NextRow(data + 1);
    if (data == rows_.size()) return Start{.data = data, .header = {}};
    if (data > first) return FindAbove(data);
    switch (JudgeFirstRow(sample_, clues_, source_)) {
      case FirstRow::kData:
        return Start{.data = first, .header = {}};
      case FirstRow::kHeader:
        return Start{NextRow(first + 1), rows_[first].cells};
      case FirstRow::kDataIfAlone:
        return Start{.data = rows_.size(), .header = {}};
      case FirstRow::kDoubtful:
        break;
    }
    return Refuse(first, Quoted(rows_[first].text) +
                             " could be a header or data; pass --header yes or --header no");
  }

 private:
  size_t NextRow(size_t row) const {
    while (row < rows_.size() && rows_[row].comment) ++row;
    return row;
  }

  absl::Status Refuse(size_t row, std::string_view message) const {
    return AtLine(source_.lines_read() + rows_[row].line + 1, message);
  }

  bool IsValue(const std::string& cell) const {
    if (cell.empty()) return false;
    if (clues_.symbols != nullptr && clues_.symbols->Read(cell)) return true;
    return LooksLikeNumber(cell) || IsMissingWord(cell) || cell.starts_with("#DIV") ||
           std::ranges::count(clues_.options.missing_values, cell) > 0;
  }

  bool IsData(const SampleRow& row) const {
    const size_t values = std::ranges::count_if(row.cells, [&](auto& c) { return IsValue(c); });
    const size_t empty = std::ranges::count(row.cells, "");
    if (row.comment) return false;
    if (row.cells.size() != sample_.width)
      return values > 0 && 2 * values + empty >= row.cells.size();
    if (values > 0) return true;
    // A first step with nothing observed, rather than a blank row under a title.
    if (empty == sample_.width) return &row == &rows_[NextRow(0)] && NextIsData(row);
    const size_t next = NextRow(&row - rows_.data() + 1);
    if (next < rows_.size() && rows_[next].cells.size() == sample_.width &&
        IsSpoiltData(row.cells, rows_[next].cells) && IsData(rows_[next])) {
      return true;
    }
    // A first value with a slip in it, such as "12o" or "about 5".
    return sample_.width == 1 && clues_.symbols == nullptr &&
           (StartsLikeNumber(row.text) || row.text.starts_with('#') ||
            (std::ranges::any_of(SplitLine(row.text, ' '), LooksLikeNumber) && NextIsData(row)));
  }

  bool NextIsData(const SampleRow& row) const {
    const size_t next = NextRow(&row - rows_.data() + 1);
    return next < rows_.size() && IsData(rows_[next]);
  }

  size_t CountNames(const Cells& cells) const {
    return std::ranges::count_if(cells, [&](auto& c) { return keys_.contains(NameKey(c)); });
  }

  // The row's cells, if they can be lined up with the columns.
  std::optional<Cells> AsHeader(const SampleRow& row, bool surely_names) const {
    Cells cells = row.cells;
    // numpy does not join a header with the table's delimiter.
    for (const char other : {',', ' '}) {
      if (row.comment && cells.size() == 1 && sample_.width > 1) cells = SplitLine(cells[0], other);
    }
    while (cells.size() > sample_.width && cells.back().empty()) cells.pop_back();
    if (cells.size() + 1 == sample_.width && surely_names) {
      if (rows_.back().cells.size() == sample_.width && rows_.back().cells.back().empty()) {
        cells.emplace_back();
      } else if (sample_.separator == '\t' || sample_.separator == ' ') {
        cells.emplace(cells.begin());  // R leaves out the name of its row names.
      }
    }
    return cells.size() == sample_.width ? std::optional(cells) : std::nullopt;
  }

  std::optional<Start> FindByNames() const {
    std::optional<Start> best;
    size_t most = 0;
    for (size_t row = 0; row < rows_.size() && !keys_.empty(); ++row) {
      const std::optional<Cells> names = AsHeader(rows_[row], true);
      const size_t count = names ? CountNames(*names) : 0;
      // A title may repeat a name, but among symbols a second mention is data.
      if (count > most || (count == most && count > 0 && clues_.symbols == nullptr)) {
        best = Start{NextRow(row + 1), *names};
        most = count;
      } else if (IsData(rows_[row]) &&
                 (best || clues_.symbols != nullptr || StartsLikeNumber(rows_[row].text))) {
        break;  // Only lines such as "Subject,12" may hold a number above the header.
      }
    }
    return best;
  }

  // NumPy writes its header as a comment right above the data. Any other comment is prose.
  std::optional<Cells> HeaderInComment(size_t data) const {
    if (data == 0 || data == rows_.size() || !IsData(rows_[data])) return std::nullopt;
    std::optional<Cells> cells = AsHeader(rows_[data - 1], false);
    if (!cells) return std::nullopt;
    std::set<std::string> states;
    for (const std::string& state : clues_.states) states.insert(NameKey(state));
    const auto is_state = [&](const std::string& cell) { return states.contains(NameKey(cell)); };
    const auto is_name_with_unit = [&](const std::string& cell) {
      return std::ranges::any_of(keys_,
                                 [key = NameKey(cell)](auto& k) { return key.starts_with(k); });
    };
    const bool header = std::ranges::any_of(*cells, is_state) ||
                        (cells->size() > 1 && std::ranges::all_of(*cells, is_name_with_unit)) ||
                        (clues_.options.header == Header::kPresent &&
                         JudgeFirstRow(sample_, clues_, source_) == FirstRow::kData);
    return header ? cells : std::nullopt;
  }

  // There is text above the first data row, but no name that we know.
  absl::StatusOr<Start> FindAbove(size_t data) const {
    size_t above = data - 1;
    while (above > 0 && (rows_[above].comment || IsEmpty(rows_[above]))) --above;
    const SampleRow& row = rows_[above];
    const std::optional<Cells> names = AsHeader(row, row.text.starts_with('"'));
    if (!names) {
      const std::string key = NameKey(row.text);
      const auto mentions = [&](const std::string& name) { return key.find(name) != key.npos; };
      if (CountNames(row.cells) > 0 || (keys_.size() > 1 && std::ranges::all_of(keys_, mentions))) {
        return Refuse(above, fmt::format("this header has {} cells, but the rows have {}",
                                         row.cells.size(), sample_.width));
      }
      return Start{.data = data, .header = {}};
    }
    if (clues_.symbols != nullptr && !row.comment &&
        !IsHeaderOfSymbols(*names, rows_[data].cells, *clues_.symbols)) {
      return RefuseUnknownSymbol(above, *names, rows_[data].cells);
    }
    if (above > 0 && !rows_[above - 1].comment && rows_[above - 1].end_line == row.line &&
        rows_[above - 1].cells.size() == sample_.width && !IsTitle(rows_[above - 1], row)) {
      return Refuse(above, fmt::format("{} is not data, and the line above it could be the header "
                                       "too; pass --skip-lines if that one is a title",
                                       Quoted(row.text)));
    }
    return Start{NextRow(above + 1), *names};
  }

  absl::Status RefuseUnknownSymbol(size_t row, const Cells& cells, const Cells& below) const {
    const size_t column =
        std::ranges::find_if(below, [&](auto& c) { return IsValue(c); }) - below.begin();
    return Refuse(row, clues_.symbols->Explain(cells[std::min(column, cells.size() - 1)]) +
                           ". If this line is a header, pass --header yes");
  }

  static bool IsEmpty(const SampleRow& row) {
    return std::ranges::all_of(row.cells, &std::string::empty);
  }

  bool IsTitle(const SampleRow& row, const SampleRow& header) const {
    if (IsEmpty(row) || row.text.starts_with("sep=")) return true;
    if (sample_.width == 1) {
      return std::ranges::count(row.text, ' ') > std::ranges::count(header.text, ' ');
    }
    return std::ranges::count(row.cells, "") > std::ranges::count(header.cells, "");
  }

  const TableSample& sample_;
  const std::vector<SampleRow>& rows_;
  const TableClues& clues_;
  const Source& source_;
  std::set<std::string> keys_;
};

}  // namespace

std::string ColumnName(const TableHead& head, size_t column) {
  const bool named = !head.header.empty() && !head.header[column].empty();
  return named ? head.header[column] : fmt::format("column {}", column + 1);
}

std::string DescribeColumns(const TableHead& head) {
  if (!head.header.empty()) return "the file's columns are " + QuotedList(head.header);
  return fmt::format("the file has {} column{} and no header", head.width,
                     head.width == 1 ? "" : "s");
}

absl::StatusOr<TableHead> ReadTableHead(Source& source, const TableClues& clues) {
  for (size_t wanted = 1;;) {
    const std::vector<std::string_view> lines = source.Sample(wanted, Source::kMaxLineBytes);
    VITERBI_RETURN_IF_ERROR(source.status());
    const TableSample sample = SampleTable(lines, clues);
    const bool no_more = lines.size() < wanted || source.ended();
    VITERBI_ASSIGN_OR_RETURN(Start start, StartFinder(sample, clues, source).Find());
    // A live feed of symbols must not wait for a good one in order to refuse a bad one.
    const int64_t max_titles = clues.symbols != nullptr && sample.width == 1 ? 3 : 50;
    if (start.data == sample.rows.size() && !no_more && lines.size() < kMaxHeadLines &&
        std::ranges::count(sample.rows, false, &SampleRow::comment) < max_titles) {
      wanted = lines.size() + 1;
      continue;
    }
    if (start.data == sample.rows.size() && start.header.empty()) {
      // No row is sure to be data. If the first is not, reading it says why.
      start.data = std::ranges::find(sample.rows, false, &SampleRow::comment) - sample.rows.begin();
    }

    TableHead head;
    head.separator = sample.separator;
    head.width = sample.width;
    head.header = std::move(start.header);
    head.double_spaced = IsDoubleSpaced(sample.rows);
    if (start.data > 1) head.title = sample.rows[0].cells;
    for (const SampleRow& row : std::span(sample.rows).subspan(start.data)) {
      if (!row.comment && row.cells.size() == sample.width) head.rows.push_back(row.cells);
    }
    const size_t above = start.data > 0 ? sample.rows[start.data - 1].end_line : 0;
    std::string_view line;
    for (size_t i = 0; i < above; ++i) source.NextLine(line, /*may_stall=*/false);
    return head;
  }
}

}  // namespace viterbi::cli
