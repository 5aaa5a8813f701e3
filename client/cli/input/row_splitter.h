#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

struct csv_parser;

namespace viterbi::cli {

// The separator of a table with one column.
inline constexpr char kNoSeparator = '\x1f';

// Cuts a table's lines into trimmed cells. libcsv reads the lines that have quotes; it takes twice
// as long as a plain split on the others.
class RowSplitter {
 public:
  // ' ' stands for any run of spaces and tabs. With `quotes_are_tokens`, as in a tagger's corpus, a
  // quote that is not closed on its line is plain text, unless the file is CSV.
  RowSplitter(char separator, bool quotes_are_tokens);
  ~RowSplitter();

  // Returns false if a quoted cell goes on in the next line, which must then be given.
  bool Split(std::string_view line);
  // Valid while `line` is, and until the next Split.
  std::span<const std::string_view> cells() const { return {cells_.data(), count_}; }

 private:
  // Returns whether some cell starts with a quote.
  bool SplitPlain(std::string_view line);
  bool SplitQuoted(std::string_view line);

  const char separator_;
  const bool quotes_are_tokens_;
  std::vector<std::string_view> cells_;
  size_t count_ = 0;
  std::unique_ptr<csv_parser> parser_;
  std::vector<std::string> unquoted_;
  bool row_open_ = false;
};

}  // namespace viterbi::cli
