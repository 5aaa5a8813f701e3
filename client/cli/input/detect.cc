// Tells a text file's format, and what separates the steps of a line.

#include <algorithm>
#include <climits>
#include <map>

#include "client/cli/input/cell_reader.h"
#include "client/cli/input/formats.h"
#include "common/reading/cells.h"
#include "common/text.h"

namespace viterbi::cli {
namespace {

using Cells = std::vector<std::string>;
using Lines = std::span<const std::string_view>;
using reading::Vocabulary;

constexpr size_t kLineBytes = 2048;

Cells WordsOf(std::string_view line, Syntax syntax) {
  Cells words = SplitLine(line.substr(0, kLineBytes), syntax);
  if (line.size() >= kLineBytes && words.size() > 1) words.pop_back();  // It may be cut short.
  std::erase(words, "");
  return words;
}

bool IsSymbol(const Vocabulary* symbols, std::string_view text) {
  return symbols != nullptr && symbols->FindName(text) != Vocabulary::kRefused;
}

// Rows of a chromosome, a start, an end and values, perhaps below a header. If the output has
// coordinates, they may overlap, and a chromosome that comes again need not be called "chr".
bool AreIntervals(const ReaderSetup& setup, Lines lines) {
  const bool lenient = setup.options.wants_coordinates;
  bool chromosome = false;
  Cells above;
  for (const std::string_view line : lines) {
    if (line[0] == '#') continue;
    Cells cells = WordsOf(line, IntervalSyntax(line));
    if (cells.size() < 3 + setup.wanted.count) return false;
    if (line == lines[0] && NameKey(cells[1]).ends_with("start")) continue;
    const int64_t start = ParseIndex(cells[1]).value_or(INT64_MAX);
    const bool again = !above.empty() && above[0] == cells[0];
    if (!(start < ParseIndex(cells[2])) || (again && !lenient && start < ParseIndex(above[2])))
      return false;
    chromosome |= NameKey(cells[0]).starts_with("chr") || (again && lenient);
    above = std::move(cells);
  }
  return chromosome;
}

// A cell type and a chromosome, above the marks' names.
bool IsChromHmm(const ReaderSetup& setup, std::string_view first) {
  const Cells title = SplitLine(first, {'\t'});
  if (title.size() != 2 || std::ranges::count(title, "") > 0 || reading::IsNumber(title[0]) ||
      setup.wanted.symbols != nullptr ||
      !(setup.bits || setup.options.wants_coordinates || title[1].starts_with("chr")) ||
      reading::HoldsNames(title, setup.wanted.names)) {
    return false;
  }
  const std::vector<std::string_view> lines = FirstLines(setup.source, 2, kLineBytes);
  return lines.size() > 1 && std::ranges::none_of(SplitLine(lines[1], {'\t'}), [](auto& cell) {
           return reading::IsNumber(cell) || reading::IsMissingWord(cell);
         });
}

InputFormat BySignature(const ReaderSetup& setup, Lines lines) {
  for (const std::string_view line : lines) {
    if ((line.starts_with("fixedStep") || line.starts_with("variableStep")) &&
        line.find("chrom=") != line.npos)
      return InputFormat::kWig;
    if (!line.starts_with("track ") && !line.starts_with("browser ") && line[0] != '#') break;
    if (line.find("type=bedGraph") != line.npos) return InputFormat::kBedGraph;
    if (line.find("type=wiggle_0") != line.npos) return InputFormat::kWig;
  }
  if (AreIntervals(setup, lines)) return InputFormat::kBedGraph;
  const Vocabulary* symbols = setup.wanted.symbols;
  const Cells cells = SplitLine(lines[0], {'\t', /*quoting=*/false});
  if (symbols != nullptr && cells.size() == 10 && (cells[0] == "1" || cells[0].starts_with("1-")) &&
      (cells[6] == "_" || ParseIndex(cells[6])) && !reading::IsNumber(cells[3])) {
    return InputFormat::kConllu;
  }
  const auto record = std::ranges::find_if(lines, [](auto line) { return line[0] != ';'; });
  if (record != lines.end() && record->starts_with('>') && setup.options.columns.empty() &&
      (symbols == nullptr || (symbols->is_alphabet() && !IsSymbol(symbols, ">")))) {
    return InputFormat::kFasta;
  }
  return IsChromHmm(setup, lines[0]) ? InputFormat::kChromHmm : InputFormat::kAuto;
}

// Whether one of the first few lines has the model's one feature as a heading.
bool MayHaveHeader(const ReaderSetup& setup, Lines lines) {
  for (size_t i = 0; i < 3 && i + 1 < lines.size() && !setup.wanted.names.empty(); ++i) {
    const size_t width = SplitLine(lines[i + 1], {' '}).size();
    const bool columns = std::ranges::all_of(
        lines.subspan(i + 1), [&](auto line) { return SplitLine(line, {' '}).size() == width; });
    Cells headings = columns ? WordsOf(lines[i], {' '}) : Cells();
    headings.push_back(SplitLine(lines[i], {})[0]);
    if (std::ranges::count(headings, NameKey(setup.wanted.names[0]), NameKey) > 0) return true;
  }
  return false;
}

bool AsksForTable(const InputOptions& options) {
  return options.NamesColumns() || options.header == Header::kPresent ||
         options.blank_lines == BlankLines::kMissing;
}

// Lines of symbols hold columns, one symbol each, words or letters.
absl::StatusOr<InputFormat> ByLines(const ReaderSetup& setup, Lines lines, Syntax syntax) {
  const Vocabulary& symbols = *setup.wanted.symbols;
  const CellReader cells(&symbols, setup.options, ' ');
  const auto knows = [&](std::string_view word) { return cells.Knows(word); };
  const bool any_word = symbols.has_unknown() && !symbols.is_alphabet();
  const size_t first_width = WordsOf(lines[0], {' ', false}).size();
  size_t singles = 0;
  size_t with_cells = 0;
  size_t lists = 0;
  size_t tagged = 0;
  bool equally_wide = true;
  for (const std::string_view line : lines) {
    const Cells words = WordsOf(line, {' ', false});
    if (knows(Trimmed(line)) || (symbols.is_alphabet() && Trimmed(line).size() == 1)) {
      ++singles;
    } else if (syntax.separator != ' ' && line.find(syntax.separator) != line.npos) {
      ++with_cells;
    } else if (words.size() > 1 &&
               (any_word || 2 * std::ranges::count_if(words, knows) >= std::ssize(words))) {
      ++lists;
      tagged += knows(words.back()) ? 0 : 1;
    }
    equally_wide &= words.size() == first_width;
  }
  const size_t rows = lines.size();
  const bool by_line = setup.options.split == Split::kLines;
  if (!by_line && 2 * with_cells > rows) return InputFormat::kTable;
  // A few lists in a column are slips, which the table's reader will point out.
  if (lists > 0 && 4 * lists >= rows && !(symbols.is_alphabet() && IsSymbol(&symbols, " "))) {
    const bool tags = symbols.has_unknown() && equally_wide && rows >= 4 && 2 * tagged > rows;
    if (by_line || !(tags || MayHaveHeader(setup, lines))) return InputFormat::kTokens;
    return absl::InvalidArgumentError(
        "the lines could be sentences or columns; pass --input-format tokens, or choose the words "
        "with --columns");
  }
  if (!symbols.is_alphabet()) return by_line ? InputFormat::kTokens : InputFormat::kTable;
  return !by_line && 2 * singles > rows ? InputFormat::kTable : InputFormat::kText;
}

}  // namespace

std::vector<std::string_view> FirstLines(Source& source, size_t count, size_t max_line_bytes) {
  constexpr size_t kMaxSkipped = 5000;
  for (size_t wanted = count;;) {
    std::vector<std::string_view> lines = source.Sample(wanted, max_line_bytes);
    const bool no_more = lines.size() < wanted || wanted > kMaxSkipped;
    wanted = lines.size() + 1;
    std::erase_if(lines, [](auto line) { return Trimmed(line).empty() || line.starts_with("# "); });
    if (lines.size() >= count || no_more) return lines;
  }
}

Syntax SyntaxOf(const ReaderSetup& setup, char separator, Lines lines) {
  const Vocabulary* symbols = setup.wanted.symbols;
  const bool corpus = symbols != nullptr && (symbols->has_unknown() || IsSymbol(symbols, "\"")) &&
                      separator != ',' && separator != ';' && setup.source.extension() != ".csv";
  // R puts every word in quotes.
  const std::string between = separator == kNoSeparator ? "\"" : std::string{'"', separator, '"'};
  const auto is_quoted = [&](std::string_view line) {
    return line.starts_with('"') && line.find(between, 1) != line.npos &&
           (reading::HasLetter(line) || reading::HasDigit(line));
  };
  return {separator, !corpus || 2 * std::ranges::count_if(lines, is_quoted) >= std::ssize(lines)};
}

Syntax ListSyntax(const ReaderSetup& setup, Lines lines) {
  if (setup.options.separator != 0) return SyntaxOf(setup, setup.options.separator, lines);
  const Vocabulary* symbols = setup.wanted.symbols;
  const CellReader cells(symbols, setup.options, ' ');
  const bool alphabet = symbols != nullptr && symbols->is_alphabet();
  // The one under which the largest share of cells are values, and then the most cells.
  Syntax best = SyntaxOf(setup, ' ', lines);
  std::pair<double, int> best_merit = {alphabet && cells.open() ? 0 : -1, INT_MAX};
  for (const char separator : std::string_view("\t;,| ")) {
    // Prose has commas and stray tabs too, but with a space beside them, and not in most lines.
    int votes = 0;
    for (const std::string_view line : lines) {
      const size_t at = (cells.open() ? Trimmed(line) : line).find(separator);
      const bool prose = cells.open() && separator != ' ' && line.find(' ') != line.npos &&
                         (at == line.npos || line.find(std::string{separator, ' '}) != line.npos);
      votes += prose ? -1 : at != line.npos ? 1 : 0;
    }
    if (votes <= 0 || separator == setup.options.decimal_mark ||
        (alphabet && IsSymbol(symbols, {&separator, 1})))
      continue;
    const Syntax syntax = SyntaxOf(setup, separator, lines);
    // Between tabs, a word may have a space in it.
    if (separator == '\t' && cells.open() && !alphabet) return syntax;
    double known = 0;
    int count = 0;
    for (const std::string_view line : lines) {
      for (const std::string& word : WordsOf(line, syntax)) {
        known += cells.Knows(word) ? 1 : 0;
        ++count;
      }
    }
    const std::pair<double, int> merit = {known / std::max(count, 1), cells.open() ? count : 0};
    if (merit <= best_merit) continue;
    best = syntax;
    best_merit = merit;
  }
  return best;
}

absl::StatusOr<InputFormat> DetectFormat(const ReaderSetup& setup) {
  const InputOptions& options = setup.options;
  std::vector<std::string_view> lines = FirstLines(setup.source, 1, kLineBytes);
  const InputFormat signed_as = lines.empty() ? InputFormat::kAuto : BySignature(setup, lines);
  if (signed_as != InputFormat::kAuto) return signed_as;
  const std::map<std::string, InputFormat> extensions = {
      {".fa", InputFormat::kFasta},          {".fasta", InputFormat::kFasta},
      {".fna", InputFormat::kFasta},         {".faa", InputFormat::kFasta},
      {".bg", InputFormat::kBedGraph},       {".bdg", InputFormat::kBedGraph},
      {".bedgraph", InputFormat::kBedGraph}, {".wig", InputFormat::kWig},
      {".conllu", InputFormat::kConllu}};
  if (const auto format = extensions.find(setup.source.extension()); format != extensions.end())
    return format->second;
  lines = FirstLines(setup.source, 1, kLineBytes);
  if (lines.empty()) return InputFormat::kTable;

  const Vocabulary* symbols = setup.wanted.symbols;
  const Syntax syntax = ListSyntax(setup, lines);
  const Cells words = WordsOf(lines[0], syntax);
  const auto is_numbers = [&](std::string_view line) {
    return std::ranges::all_of(WordsOf(line, syntax), reading::IsNumber);
  };
  // A tagger's file of indices would otherwise be read, without complaint, as unknown words.
  if (symbols != nullptr && symbols->has_unknown() && !symbols->is_alphabet() &&
      !symbols->numbering().most() && options.symbols == reading::Integers::kUnsaid &&
      words.size() + lines.size() > 2 && std::ranges::all_of(lines, is_numbers)) {
    return absl::InvalidArgumentError(
        "the file starts with numbers alone, which this model could take for words or for indices; "
        "pass --symbols names or --symbols indices");
  }
  if (options.split == Split::kLines) {
    const bool cells = symbols == nullptr || syntax.separator != ' ' || AsksForTable(options) ||
                       (syntax.quoting && lines[0].starts_with('"'));
    return cells ? InputFormat::kTokens : ByLines(setup, lines, syntax);
  }
  if (AsksForTable(options) || setup.wanted.count > 1) return InputFormat::kTable;
  // One line of several values, as `echo 0 3 3` gives, is a sequence. But "1,walk" is a row.
  const auto all_are = [&](auto test) {
    return std::ranges::all_of(
        words, [&](auto& word) { return test(word) || reading::IsMissingWord(word); });
  };
  if (lines.size() == 1 && symbols == nullptr) {
    // Two could be one number with a decimal comma. On a pipe, only waiting shows the last line.
    const bool list =
        words.size() > (syntax.separator == ',' ? 2 : 1) && all_are(reading::IsNumber);
    if (list && FirstLines(setup.source, 2, kLineBytes).size() == 1) return InputFormat::kTokens;
  } else if (lines.size() == 1 && words.size() > 1 && !IsSymbol(symbols, " ") &&
             (all_are(reading::IsNumber) ||
              all_are([&](auto& word) { return IsSymbol(symbols, word); }))) {
    return InputFormat::kTokens;
  }
  const bool table =
      symbols == nullptr || setup.source.has_table_extension() || options.separator != 0;
  return table ? InputFormat::kTable : ByLines(setup, lines, syntax);
}

}  // namespace viterbi::cli
