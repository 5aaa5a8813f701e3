#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

struct csv_parser;

namespace viterbi::cli {

// The separator of a table with one column.
inline constexpr char kNoSeparator = '\x1f';

// How a file's lines are cut into cells.
struct Syntax {
  // ' ' stands for any run of spaces and tabs.
  char separator = kNoSeparator;
  // If not, as in a tagger's corpus, a quote is text unless it encloses a whole cell.
  bool quoting = true;
};

// Cuts lines into trimmed cells, with libcsv.
class Splitter {
 public:
  explicit Splitter(Syntax syntax);
  ~Splitter();

  // Adds the cells that end within `bytes`. Returns whether a row ended, at a '\n' outside quotes.
  bool Feed(std::string_view bytes);
  // Replaces the cells with those of `line`, unless a quoted cell was open. False if one now is.
  bool Split(std::string_view line);
  void Clear() { ends_.resize(1); }

  size_t size() const { return ends_.size() - 1; }
  std::string_view operator[](size_t i) const {
    return {text_.data() + ends_[i], ends_[i + 1] - ends_[i]};
  }
  std::vector<std::string> Copy() const;

 private:
  void Add(std::string_view cell);

  const Syntax syntax_;
  const std::unique_ptr<csv_parser> parser_;
  // The cells end to end, and where each ends after a first 0.
  std::vector<char> text_;
  std::vector<size_t> ends_ = {0};
  bool row_ended_ = true;
};

// The cells of one line. If a quote is left open, the line is one cell.
std::vector<std::string> SplitLine(std::string_view line, Syntax syntax);

}  // namespace viterbi::cli
