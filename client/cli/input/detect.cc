#include "client/cli/input/detect.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "client/cli/input/numbers.h"
#include "client/cli/input/table_sample.h"
#include "client/cli/text.h"

namespace viterbi::cli {
namespace {

constexpr size_t kLineBytes = 2048;
constexpr size_t kMaxBlankLines = 1000;

using Words = std::vector<std::string>;

// The first lines that are not blank.
std::vector<std::string_view> FirstLines(Source& source, size_t count) {
  for (size_t wanted = count;; ++wanted) {
    std::vector<std::string_view> lines = source.Sample(wanted, kLineBytes);
    const bool no_more = lines.size() < wanted || wanted > kMaxBlankLines;
    std::erase_if(lines, [](std::string_view line) { return Trimmed(line).empty(); });
    if (lines.size() >= count || no_more) return lines;
  }
}

Words WordsOf(std::string_view line, char separator) {
  Words words =
      absl::StrSplit(absl::string_view(line.data(), line.size()),
                     absl::ByAnyChar(separator == ' ' ? " \t" : std::string(1, separator)),
                     absl::SkipWhitespace());
  if (line.size() == kLineBytes && words.size() > 1) words.pop_back();  // It may be cut short.
  for (std::string& word : words) word = std::string(Trimmed(word));
  return words;
}

// "a,b,c" and "a; b; c" are lists, but "a , b" and "1,5 2,5" are words.
char TokenSeparator(std::string_view line, const ReaderSetup& setup) {
  if (setup.options.separator != 0) return setup.options.separator;
  if (setup.symbols && setup.symbols->has_unknown()) return ' ';
  for (const char separator : {';', ','}) {
    if (setup.symbols ? setup.symbols->FindName({&separator, 1}).has_value()
                      : separator == ',' && setup.options.decimal == DecimalMark::kComma) {
      continue;
    }
    const Words cells = WordsOf(line, separator);
    const auto is_word = [](const std::string& cell) { return cell.find(' ') == cell.npos; };
    if (cells.size() > 1 && std::ranges::all_of(cells, is_word)) return separator;
  }
  return ' ';
}

bool AsksForTable(const InputOptions& options) {
  return !options.columns.empty() || !options.sequence_column.empty() ||
         !options.constraint_column.empty() || options.header == Header::kPresent ||
         options.blank_lines == BlankLines::kMissing ||
         (!options.carry.empty() && options.carry != Words{"symbol"});
}

// A tagger's file of indices would otherwise be read, without complaint, as unknown words.
bool MayHoldIndices(const std::vector<std::string_view>& lines, const ReaderSetup& setup) {
  if (!setup.symbols || !setup.symbols->has_unknown() || setup.symbols->are_characters() ||
      setup.options.symbols != SymbolForm::kAuto) {
    return false;
  }
  size_t count = 0;
  for (const std::string_view line : lines) {
    const Words words = WordsOf(line, ' ');
    if (!std::ranges::all_of(words, LooksLikeNumber)) return false;
    count += words.size();
  }
  return count > 1;
}

// Nor may a corpus with spaces between its columns, as in CoNLL, be read as short sentences.
bool MayHoldTags(const std::vector<std::string_view>& lines, const Symbols& symbols) {
  if (!symbols.has_unknown() || lines.size() < 4) return false;
  const size_t width = WordsOf(lines[0], ' ').size();
  size_t unknown = 0;
  for (const std::string_view line : lines) {
    const Words words = WordsOf(line, ' ');
    if (words.size() != width || width < 2) return false;
    if (!symbols.Find(words.back())) ++unknown;
  }
  return 2 * unknown > lines.size();
}

// Read as sequences, pandas' header would be one more, and its index the first step of each.
bool MayBePandasHeader(std::string_view line, char separator, const ReaderSetup& setup) {
  if (setup.options.header != Header::kAuto || setup.options.skip_lines > 0 ||
      !(setup.source.has_table_extension() || (separator != ' ' && line[0] == separator))) {
    return false;
  }
  const Words words = WordsOf(line, separator);
  for (size_t i = 0; i < words.size(); ++i) {
    if (words[i] != std::to_string(i)) return false;
  }
  return words.size() > 1;
}

bool IsNumber(const std::string& word) { return LooksLikeNumber(word) || IsMissingWord(word); }

// One line of several values, as `echo 0 3 3` gives, is a sequence rather than a wide row.
bool IsOneList(const std::vector<std::string_view>& lines, char separator,
               const ReaderSetup& setup) {
  if (lines.size() != 1 || setup.layout.columns.size() != 1) return false;
  const Words words = WordsOf(lines[0], separator);
  if (setup.symbols) {
    // "1,walk" is a row.
    const auto is_name = [&](const std::string& word) {
      return setup.symbols->FindName(word) || IsMissingWord(word);
    };
    return words.size() > 1 &&
           (std::ranges::all_of(words, is_name) || std::ranges::all_of(words, IsNumber));
  }
  // Two could be one number with a decimal comma.
  return words.size() > (separator == ',' ? 2 : 1) && std::ranges::all_of(words, IsNumber);
}

InputFormat DetectForSymbols(const std::vector<std::string_view>& lines, const Symbols& symbols,
                             bool split_by_line) {
  const auto is_symbol = [&](std::string_view word) { return symbols.Find(word).has_value(); };
  // In an open vocabulary commas are part of the text.
  const std::string_view separators = symbols.has_unknown() ? "\t" : "\t,;";
  size_t rows = 0;
  size_t single_symbols = 0;
  size_t lists = 0;
  size_t with_cells = 0;
  for (const std::string_view line : lines) {
    if (MayBeComment(line, &symbols)) continue;
    ++rows;
    const Words words = WordsOf(line, ' ');
    const size_t known = std::ranges::count_if(words, is_symbol);
    const bool open = symbols.has_unknown() && !symbols.are_characters();
    if (is_symbol(Trimmed(line)) || (symbols.are_characters() && Trimmed(line).size() == 1)) {
      ++single_symbols;
    } else if (std::ranges::any_of(separators, [&](char c) {
                 return line.find(c) != std::string_view::npos && !symbols.FindName({&c, 1});
               })) {
      ++with_cells;
    } else if (words.size() > 1 && (open || 2 * known >= words.size())) {
      ++lists;
    }
  }
  if (!split_by_line && 2 * with_cells > rows) return InputFormat::kTable;
  // A few lists in a column are slips, which the table's reader will point out.
  const bool tokens = lists > 0 && 4 * lists >= rows;
  if (!symbols.are_characters()) {
    return tokens || split_by_line ? InputFormat::kTokens : InputFormat::kTable;
  }
  if (tokens && !symbols.FindName(" ")) return InputFormat::kTokens;
  return !split_by_line && 2 * single_symbols > rows ? InputFormat::kTable : InputFormat::kText;
}

}  // namespace

absl::StatusOr<TextFormat> DetectTextFormat(const ReaderSetup& setup) {
  const InputOptions& options = setup.options;
  if (options.format != InputFormat::kAuto && options.format != InputFormat::kTokens) {
    return TextFormat{options.format};
  }
  const std::vector<std::string_view> lines = FirstLines(setup.source, 1);
  if (lines.empty()) return TextFormat{InputFormat::kTable};
  if (MayHoldIndices(lines, setup)) {
    return absl::InvalidArgumentError(
        "the file starts with numbers alone, which this model could take for words or for indices; "
        "pass --symbols names or --symbols indices");
  }
  const char separator = TokenSeparator(lines[0], setup);
  const TextFormat tokens = {InputFormat::kTokens, separator};
  const bool by_line = options.split == Split::kLines;
  if ((by_line || options.format == InputFormat::kTokens) &&
      MayBePandasHeader(lines[0], separator, setup)) {
    return absl::InvalidArgumentError(
        "the first line could be pandas' header or a sequence; save the table with header=False "
        "and index=False, and pass --header no if the line is data");
  }
  if (options.format == InputFormat::kTokens) return tokens;
  if (AsksForTable(options)) return TextFormat{InputFormat::kTable};

  const std::string& extension = setup.source.extension();
  const auto record = std::ranges::find_if(lines, [](auto line) { return line[0] != ';'; });
  const bool letters =
      !setup.symbols || (setup.symbols->are_characters() && !setup.symbols->FindName(">"));
  if ((letters && record != lines.end() && record->starts_with('>')) || extension == ".fa" ||
      extension == ".fasta" || extension == ".fna" || extension == ".faa") {
    return TextFormat{InputFormat::kFasta};
  }
  const bool one_list = IsOneList(lines, separator, setup);
  if (!setup.symbols) {
    // On a pipe, only waiting shows whether the first line is the only one.
    const bool list = by_line || (one_list && FirstLines(setup.source, 2).size() == 1);
    return list ? tokens : TextFormat{InputFormat::kTable};
  }
  if (one_list && !setup.symbols->FindName(" ")) return tokens;
  if (!by_line && (setup.source.has_table_extension() || options.separator != 0)) {
    return TextFormat{InputFormat::kTable};
  }
  if (by_line && separator != ' ') return tokens;
  const InputFormat format = DetectForSymbols(lines, *setup.symbols, by_line);
  if (format == InputFormat::kTokens && !by_line && MayHoldTags(lines, *setup.symbols)) {
    return absl::InvalidArgumentError(
        "every line has the same number of words, so they could be sentences or columns; pass "
        "--input-format tokens, or choose the words with --columns");
  }
  return TextFormat{format, separator};
}

}  // namespace viterbi::cli
