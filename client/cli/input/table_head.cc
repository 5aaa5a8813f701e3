// Finds a table's header: by the names of the model and the flags if it has them, and otherwise
// by where the values start. A first row that could be a header or a step is refused.

#include <fmt/core.h>

#include <set>

#include "absl/strings/ascii.h"
#include "client/cli/input/cut.h"
#include "common/reading/cells.h"
#include "common/status_macros.h"
#include "common/text.h"

namespace viterbi::cli {
namespace {

using Cells = std::vector<std::string>;
using reading::HasDigit;

constexpr size_t kMaxTitles = 100;
constexpr size_t kMaxHeadLines = 5000;

// Where a table starts.
struct Start {
  const Cut* cut;
  // The first row below the header and the titles.
  size_t row;
  Cells header = {};
};

// Among words, nothing but its meaning tells a heading from a step that the model does not know.
bool IsUsualHeading(const std::string& cell) {
  constexpr std::string_view kHeadings =
      " action activity base category class emission event form id input item label lemma name obs "
      "observation"
      " observed outcome pos sentence sequence symbol tag term text token type upos value word "
      "xpos ";
  const std::string key = NameKey(cell.substr(cell.find_last_of(" _-") + 1));
  const auto is_usual = [&](const std::string& word) {
    return kHeadings.find(" " + word + " ") != std::string_view::npos;
  };
  return is_usual(key) || (key.ends_with('s') && is_usual(key.substr(0, key.size() - 1)));
}

bool HasWordAboveNumbers(const Cut& cut, size_t row) {
  return cut.width > 1 && cut.AnyCell(row, [&](size_t i, auto& cell) {
    return reading::IsWord(cell) && cut.AllBelow(row, i, HasDigit);
  });
}

class HeadFinder {
 public:
  HeadFinder(const ReaderSetup& setup, std::span<const std::string_view> lines)
      : setup_(setup),
        lines_(lines),
        values_(setup.wanted.symbols, setup.options,
                setup.source.extension() == ".tsv" ? '\t' : kNoSeparator, setup.wanted.mixed),
        cuts_(CutsOf(setup, values_, lines)),
        best_(BestCut(setup, values_, cuts_)) {
    const InputOptions& options = setup.options;
    for (const Cells& names :
         {options.columns, options.carry, {options.sequence_column, options.constraint_column}}) {
      for (const std::string& name : names) {
        if (IsColumnName(name) && (name != "symbol" || !values_.open())) names_.push_back(name);
      }
    }
    by_flags_ = !names_.empty();
    if (options.columns.empty() && !(setup.wanted.names_are_states && by_flags_)) {
      names_.insert(names_.end(), setup.wanted.names.begin(), setup.wanted.names.end());
    }
  }

  absl::StatusOr<Start> Find() const {
    if (setup_.options.header == Header::kAbsent) return Start{&best_, 0};
    const std::optional<Start> named = ByNames();
    if (!named) return ByValues(best_);
    // The model's names may be values too, such as states named by numbers.
    const size_t row = named->row - 1;
    const bool may_be_step = !by_flags_ && !values_.open() && IsStep(*named->cut, row) &&
                             !HasWordAboveNumbers(*named->cut, row);
    return may_be_step ? Doubt(*named->cut, row) : *named;
  }

  // Whether a live pipe need not wait for more lines.
  bool IsEnough(const absl::StatusOr<Start>& start) const {
    const Cut& cut = start.ok() ? *start->cut : best_;
    const size_t rows = cut.rows.size();
    if (rows >= (setup_.wanted.symbols != nullptr && cut.width == 1 ? 3 : kMaxTitles)) return true;
    if (start.ok() && !start->header.empty()) return start->row < rows;
    // "Report 2024" is a title only if other lines follow.
    const auto is_unknown = [&](size_t, auto& cell) {
      return reading::IsWord(cell) && !values_.Knows(cell);
    };
    return cut.first + 1 < rows || (cut.first < rows && !cut.AnyCell(cut.first, is_unknown));
  }

 private:
  bool IsStep(const Cut& cut, size_t row) const {
    if (row >= cut.rows.size() || !cut.IsFull(row)) return false;
    const Cells& cells = cut.rows[row].cells;
    if (double value = 0; values_.open())
      return cut.Filled(row) == cut.width &&
             (cut.width > 1 || CellReader(values_).Read(cells[0], value));
    const size_t values =
        std::ranges::count_if(cells, [&](auto& cell) { return values_.Knows(cell); });
    return values > 0 && values + cut.width - cut.Filled(row) >= setup_.wanted.count;
  }

  // The first line with all the names, above any step. If separators differ on that, one under
  // which a step follows wins.
  std::optional<Start> ByNames() const {
    std::optional<Start> found;
    for (const Cut& cut : cuts_) {
      const bool from_r = cut.syntax.separator == '\t' || cut.syntax.separator == ' ';
      for (size_t row = 0; row < std::min(cut.rows.size(), kMaxTitles) && !names_.empty(); ++row) {
        const auto header = cut.AsHeader(row, from_r || cut.rows[row].text.starts_with('"'));
        const auto matches = reading::MatchNames(names_, header.value_or(cut.rows[row].cells));
        if (!matches.ok() || std::ranges::count(*matches, reading::kNoColumn) == 0) {
          if (header && IsStep(cut, row + 1)) return Start{&cut, row + 1, *header};
          if (header && !found) found = Start{&cut, row + 1, *header};
          break;
        }
        if (IsStep(cut, row)) break;
      }
    }
    return found;
  }

  // Lines without values are titles, and the last of them is the header.
  absl::StatusOr<Start> ByValues(const Cut& cut) const {
    const bool said = setup_.options.header == Header::kPresent;
    if (cut.first == cut.rows.size()) {
      // Reading the first row below a header, or else the very first, will say what is amiss.
      const bool header = cut.first > 0 && cut.IsFull(0) && (said || HasWordAboveNumbers(cut, 0));
      return header ? Start{&cut, 1, cut.rows[0].cells} : Start{&cut, 0};
    }
    size_t end = cut.first;
    while (end > 0 && cut.Filled(end - 1) == 0) --end;
    if (end == 0) return JudgeFirstRow(cut, 0);
    const size_t last = end - 1;
    const Row& row = cut.rows[last];
    const bool row_names = (cut.syntax.quoting && row.text.starts_with('"')) ||
                           (!values_.open() && cut.syntax.separator == '\t' &&
                            cut.AllBelow(last, 0, std::not_fn(reading::IsNumber)));
    const std::optional<Cells> header = cut.AsHeader(last, row_names);
    if (!header &&
        (values_.KnowsAny(row.cells) || reading::HoldsNames(row.cells, names_) ||
         (values_.open() && row.text.find(' ') == row.text.npos) || (said && !IsDoubtful(cut)))) {
      return AtLine(row.line,
                    fmt::format("{} has {} cell(s), but the rows below have {}; if it is only a "
                                "title, pass --skip-lines {}",
                                Quoted(row.text), row.cells.size(), cut.width, row.last_line));
    }
    const Cells& step = cut.rows[cut.first].cells;
    const bool above_dates = cut.IsFull(last) && cut.AnyCell(last, [&](size_t i, auto& cell) {
      return !cell.empty() && reading::IsDate(step[i]);
    });
    // A spreadsheet pads a title with empty cells.
    const bool padded = cut.Filled(last) == 1 && row.text.ends_with(cut.syntax.separator) &&
                        !above_dates && !step.back().empty();
    if (!header || padded) return JudgeFirstRow(cut, cut.first);

    // A title has fewer cells than a header, or in a single column more words.
    const auto bulk = [&](size_t i) {
      return cut.width > 1 ? static_cast<int64_t>(cut.Filled(i))
                           : -std::ranges::count(cut.rows[i].text, ' ');
    };
    if (last > 0 && cut.IsFull(last - 1) && cut.Filled(last - 1) > 0 &&
        cut.rows[last - 1].last_line + 1 == row.line && !above_dates &&
        bulk(last - 1) >= bulk(last)) {
      return AtLine(
          row.line,
          fmt::format("{} is not a step, and the line above could be the header too; pass "
                      "--skip-lines {} if this line belongs to the header, or list its words in "
                      "--missing-values if it is a step with nothing observed",
                      Quoted(row.text), row.line - 1));
    }
    if (said || AreHeadings(*header, step)) return Start{&cut, end, *header};
    const size_t column =
        std::ranges::find_if(step, [&](auto& cell) { return values_.Knows(cell); }) - step.begin();
    return AtLine(row.line, values_.Explain((*header)[column % cut.width]) +
                                ". If this line is a header, pass --header yes");
  }

  // Whether cells without a value are surely no step with a slip in it, such as "12o" or "wlak".
  bool AreHeadings(const Cells& cells, const Cells& step) const {
    const reading::Vocabulary* symbols = setup_.wanted.symbols;
    bool any = false;
    for (size_t i = 0; i < cells.size(); ++i) {
      const std::string& cell = cells[i];
      if (cell.empty()) continue;
      const bool name =
          !absl::ascii_isdigit(cell[0]) && reading::HasLetter(cell) &&
          (cells.size() > 1 || std::ranges::none_of(SplitLine(cell, {' '}), reading::IsNumber));
      if (!name && HasDigit(step[i])) return false;
      // "coin" above "H" and "T", but not "HT".
      const bool above_letter = symbols != nullptr && symbols->is_alphabet() && cell.size() > 2 &&
                                values_.Knows(step[i]) && !std::ranges::all_of(cell, [&](char c) {
                                  return values_.Knows({&c, 1});
                                });
      any |=
          name && (symbols == nullptr || HasDigit(step[i]) || above_letter || IsUsualHeading(cell));
    }
    return any;
  }

  // Whether the first row is 0, 1, 2 as pandas names columns, or other whole numbers, such as
  // years, in columns that have none.
  bool MayNumberTheColumns(const Cut& cut) const {
    const bool saved = setup_.source.has_table_extension();
    const bool spaced = cut.width == 1 || cut.syntax.separator == ' ';
    const bool in_order =
        !cut.AnyCell(cut.first, [](size_t i, auto& cell) { return cell != std::to_string(i); });
    if (in_order && (saved || (!spaced && cut.width > 3))) return true;
    std::set<std::string> numbers;
    const bool like_a_step = cut.AnyCell(cut.first, [&](size_t i, const std::string& cell) {
      if (!ParseIndex(cell)) return !reading::IsWord(cell) || values_.Knows(cell);
      const auto unlike = [&](auto& below) {
        return saved || !spaced ? !ParseIndex(below)
                                : setup_.wanted.symbols != nullptr && reading::IsWord(below);
      };
      return !numbers.insert(cell).second || !cut.AllBelow(cut.first, i, unlike);
    });
    return !like_a_step && !numbers.empty();
  }

  // With an `unknown_symbol` any header is also a row of words. It is surely a step only if it is
  // like the rows below: with a cell that comes again, as a tag does, or a word that the model has.
  bool MayBeHeaderOfWords(const Cut& cut) const {
    const auto has_lower = [](const std::string& cell) {
      return std::ranges::any_of(cell, absl::ascii_islower);
    };
    const auto is_heading = [&](size_t i, const std::string& cell) {
      return IsUsualHeading(cell) ||
             (i > 0 && has_lower(cell) && cut.AllBelow(cut.first, i, std::not_fn(has_lower)));
    };
    const auto is_like_below = [&](size_t i, const std::string& cell) {
      return values_.Knows(cell) || (cut.width > 1 && reading::IsNumber(cell)) ||
             (!cell.empty() &&
              !cut.AllBelow(cut.first, i, [&](auto& below) { return below != cell; }));
    };
    return setup_.source.extension() == ".csv" || cut.AnyCell(cut.first, is_heading) ||
           !cut.AnyCell(cut.first, is_like_below);
  }

  bool IsDoubtful(const Cut& cut) const {
    return MayNumberTheColumns(cut) || HasWordAboveNumbers(cut, cut.first) ||
           (values_.open() && MayBeHeaderOfWords(cut));
  }

  // No header stands above the first row with a value. If that is a step, the table has none and
  // starts at the row `start`.
  absl::StatusOr<Start> JudgeFirstRow(const Cut& cut, size_t start) const {
    const Row& top = cut.rows[cut.first];
    const bool said = setup_.options.header == Header::kPresent;
    // pandas gives its index no heading.
    const bool indexed =
        cut.width > setup_.wanted.count && !cut.AnyCell(cut.first, [](size_t i, auto& cell) {
          return cell != (i == 0 ? "" : std::to_string(i - 1));
        });
    if (indexed || (values_.open() && std::ranges::count_if(top.cells, IsUsualHeading) > 1))
      return Start{&cut, cut.first + 1, top.cells};
    if (IsDoubtful(cut)) return Doubt(cut, cut.first);
    // NumPy writes its header as a comment, and not with the table's separator.
    for (const std::string_view line : lines_.first(top.line - setup_.source.lines_read() - 1)) {
      for (const char separator : {cut.syntax.separator, ',', ' '}) {
        if (!line.starts_with('#') || setup_.wanted.symbols != nullptr) break;
        const Cells header =
            SplitLine(line.substr(1), {separator == kNoSeparator ? ' ' : separator});
        if (header.size() != cut.width ||
            (cut.width == 1 && header[0].find(' ') != std::string::npos))
          continue;
        if (said || reading::HoldsNames(header, names_) ||
            reading::HoldsNames(header, setup_.wanted.names))
          return Start{&cut, cut.first, header};
      }
    }
    return said ? Doubt(cut, cut.first) : Start{&cut, start};
  }

  absl::StatusOr<Start> Doubt(const Cut& cut, size_t index) const {
    const Row& row = cut.rows[index];
    if (setup_.options.header == Header::kPresent) return Start{&cut, index + 1, row.cells};
    // --header no would make steps of the titles too.
    const std::string titles = index > 0 ? fmt::format("--skip-lines {} ", row.line - 1) : "";
    return AtLine(row.line,
                  fmt::format("{} could be a header or data; pass --header yes or {}--header no",
                              Quoted(row.text), titles));
  }

  const ReaderSetup& setup_;
  const std::span<const std::string_view> lines_;
  const CellReader values_;
  const std::vector<Cut> cuts_;
  const Cut& best_;
  // What the header must have, and whether a flag asks for some of it.
  Cells names_;
  bool by_flags_ = false;
};

}  // namespace

absl::StatusOr<TableHead> ReadTableHead(const ReaderSetup& setup) {
  Source& source = setup.source;
  for (size_t wanted = 1;;) {
    const std::vector<std::string_view> lines = source.Sample(wanted, Source::kMaxLineBytes);
    VITERBI_RETURN_IF_ERROR(source.status());
    const HeadFinder finder(setup, lines);
    absl::StatusOr<Start> start = finder.Find();
    if (lines.size() >= wanted && lines.size() < kMaxHeadLines && !finder.IsEnough(start)) {
      wanted = lines.size() + 1;
      continue;
    }
    VITERBI_RETURN_IF_ERROR(start.status());
    const Cut& cut = *start->cut;
    TableHead head = {cut.syntax, cut.width, std::move(start->header)};
    const auto touch = [](const Row& a, const Row& b) { return a.last_line + 1 == b.line; };
    head.double_spaced =
        cut.rows.size() > 2 && std::ranges::adjacent_find(cut.rows, touch) == cut.rows.end();
    for (size_t row = start->row; row < cut.rows.size(); ++row) {
      if (cut.IsFull(row)) head.rows.push_back({cut.rows[row].line, 0, cut.rows[row].cells});
    }
    if (start->row > 0) source.SkipTo(cut.rows[start->row - 1].last_line);
    return head;
  }
}

}  // namespace viterbi::cli
