#include "client/cli/input/table_head.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <set>

#include "absl/strings/ascii.h"
#include "client/cli/input/numbers.h"
#include "client/cli/input/table_sample.h"
#include "client/cli/status_macros.h"
#include "client/cli/text.h"

namespace viterbi::cli {
namespace {

using Cells = std::vector<std::string>;

constexpr size_t kMaxHeadLines = 5000;

bool HasDigit(const std::string& text) { return std::ranges::any_of(text, absl::ascii_isdigit); }

bool StartsLikeNumber(std::string_view text) {
  const size_t digit = text.find_first_not_of("+-.");
  return digit != std::string_view::npos && absl::ascii_isdigit(text[digit]);
}

bool HasLetter(const std::string& text) {
  return std::ranges::any_of(
      text, [](char c) { return absl::ascii_isalpha(c) || !absl::ascii_isascii(c); });
}

bool HasLowerCase(const std::string& text) {
  return std::ranges::any_of(text, absl::ascii_islower);
}

// Whether a cell that is no value is still no column's name: "?", "<5", or a date above a date.
bool IsNoName(const std::string& cell, const std::string& below) {
  if (!HasDigit(cell)) return !cell.empty() && cell.find_first_not_of("?-.") == cell.npos;
  return !HasLetter(cell) || std::ranges::equal(cell, below, [](char a, char b) {
    return a == b || (absl::ascii_isdigit(a) && absl::ascii_isdigit(b));
  });
}

// In an open vocabulary any header is also a row of words, so only its meaning gives it away.
bool IsCorpusHeading(const std::string& cell) {
  static const std::set<std::string> kHeadings = {
      "form",   "id",  "label", "lemma", "observation", "pos",  "sentence", "sentenceid",
      "symbol", "tag", "term",  "text",  "token",       "upos", "word",     "xpos"};
  std::string key = NameKey(cell);
  if (kHeadings.contains(key)) return true;
  if (key.ends_with('s')) key.pop_back();
  return kHeadings.contains(key);
}

bool IsDoubleSpaced(std::span<const SampleRow> rows) {
  const auto touch = [](const SampleRow& a, const SampleRow& b) { return a.end_line == b.line; };
  return rows.size() > 2 && std::ranges::adjacent_find(rows, touch) == rows.end();
}

// Where a table starts, as indices into the sample's rows.
struct Start {
  size_t data = 0;
  Cells header;
  bool guessed = false;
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
    return CheckFirstRow(data);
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
        !std::ranges::equal(row.cells, rows_[next].cells, std::not_fn(IsNoName)) &&
        IsData(rows_[next])) {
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
    const bool among_names = clues_.symbols != nullptr && !LooksLikeNumber(rows_[data].cells[0]);
    if (among_names && sample_.width == 1 && !source_.has_table_extension()) {
      return Start{.data = NextRow(0), .header = {}};
    }
    if (above > 0 && !rows_[above - 1].comment && rows_[above - 1].end_line == row.line &&
        rows_[above - 1].cells.size() == sample_.width && !IsTitle(rows_[above - 1], row)) {
      return Refuse(above, fmt::format("{} is not data, and the line above it could be the header "
                                       "too; pass --skip-lines if that one is a title",
                                       Quoted(row.text)));
    }
    if (!row.comment && MayBeMisspeltData(*names, data)) return RefuseAsDoubtful(above);
    return Start{NextRow(above + 1), *names, among_names};
  }

  // Whether a word above a column of symbols is nearly one of them, or comes again further down.
  bool MayBeMisspeltData(const Cells& names, size_t data) const {
    if (clues_.symbols == nullptr) return false;
    for (size_t i = 0; i < std::min(names.size(), rows_[data].cells.size()); ++i) {
      if (names[i].empty() || !clues_.symbols->FindName(rows_[data].cells[i])) continue;
      const auto repeats = [&](const SampleRow& row) {
        return i < row.cells.size() && row.cells[i] == names[i];
      };
      if (clues_.symbols->Resembles(names[i]) ||
          std::ranges::any_of(std::span(rows_).subspan(data), repeats)) {
        return true;
      }
    }
    return false;
  }

  // The first row holds values, but so do some headers.
  absl::StatusOr<Start> CheckFirstRow(size_t first) const {
    const Cells& cells = rows_[first].cells;
    const size_t next = NextRow(first + 1);
    const auto all_later = [&](size_t column, auto test) {
      return next < rows_.size() &&
             std::all_of(rows_.begin() + next, rows_.end(), [&](const SampleRow& row) {
               return row.comment || (column < row.cells.size() && test(row.cells[column]));
             });
    };
    // pandas names columns 0, 1, 2 and so on, and leaves its index unnamed.
    const size_t indexed = cells[0].empty() ? 1 : 0;
    bool counts_up = cells.size() > indexed && cells.size() == sample_.width;
    for (size_t i = indexed; i < cells.size(); ++i) {
      counts_up = counts_up && cells[i] == std::to_string(i - indexed);
    }
    if (counts_up && indexed == 1 && cells.size() > clues_.columns) return Start{next, cells};
    const auto unlike_heading = [](const std::string& cell) {
      return cell.size() != 1 || !HasDigit(cell);
    };
    const auto is_word = [&](const std::string& cell) { return !LooksLikeNumber(cell); };
    const bool from_pandas =
        sample_.separator != ' ' && (source_.has_table_extension() || cells.size() > 1);
    bool doubtful = counts_up && from_pandas && next < rows_.size() &&
                    (cells.size() > 3 || all_later(cells.size() - 1, unlike_heading));
    const bool open = clues_.symbols != nullptr && clues_.symbols->has_unknown();
    doubtful |= counts_up && clues_.symbols != nullptr && !clues_.symbols->FindName(cells.back()) &&
                !open && all_later(cells.size() - 1, is_word);
    for (size_t i = 0; i < cells.size(); ++i) {
      const bool word = !cells[i].empty() && !HasDigit(cells[i]) && !IsMissingWord(cells[i]);
      doubtful |= word && cells.size() > 1 && !LooksLikeNumber(cells[i]) &&
                  rows_.size() > next + 1 && all_later(i, HasDigit);
      // A heading above tags such as "NN".
      doubtful |=
          open && i > 0 && HasLowerCase(cells[i]) && all_later(i, std::not_fn(HasLowerCase));
    }
    if (open) {
      const int64_t headings = std::ranges::count_if(cells, IsCorpusHeading);
      if (headings > 1 && cells.size() == sample_.width) return Start{next, cells};
      doubtful |= headings > 0 || source_.extension() == ".csv";
    }
    if (doubtful) return RefuseAsDoubtful(first);
    return Start{.data = first, .header = {}};
  }

  absl::Status RefuseAsDoubtful(size_t row) const {
    return Refuse(row, Quoted(rows_[row].text) +
                           " could be a header or data; pass --header yes or --header no");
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

absl::StatusOr<TableHead> ReadTableHead(Source& source, const TableClues& clues) {
  for (size_t wanted = 1;;) {
    const std::vector<std::string_view> lines = source.Sample(wanted, Source::kMaxLineBytes);
    CLI_RETURN_IF_ERROR(source.status());
    const TableSample sample = SampleTable(lines, clues);
    const bool no_more = lines.size() < wanted || source.ended();
    CLI_ASSIGN_OR_RETURN(Start start, StartFinder(sample, clues, source).Find());
    // A live feed of symbols must not wait for a good one in order to refuse a bad one.
    const int64_t max_titles = clues.symbols != nullptr && sample.width == 1 ? 3 : 50;
    if (start.data == sample.rows.size() && !no_more && lines.size() < kMaxHeadLines &&
        std::ranges::count(sample.rows, false, &SampleRow::comment) < max_titles) {
      wanted = lines.size() + 1;
      continue;
    }
    if (start.data == sample.rows.size() && start.header.empty()) {
      // No row holds a value. Reading the first as data says why.
      start.data = std::ranges::find(sample.rows, false, &SampleRow::comment) - sample.rows.begin();
    }

    TableHead head;
    head.separator = sample.separator;
    head.width = sample.width;
    head.header = std::move(start.header);
    head.header_guessed = start.guessed;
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
