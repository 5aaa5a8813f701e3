#include "client/cli/input/row_splitter.h"

#include <csv.h>

#include <algorithm>

#include "client/cli/text.h"

namespace viterbi::cli {

RowSplitter::RowSplitter(char separator, bool quotes_are_tokens)
    : separator_(separator),
      quotes_are_tokens_(quotes_are_tokens && separator != ',' && separator != ';'),
      parser_(std::make_unique<csv_parser>()) {
  csv_init(parser_.get(), CSV_EMPTY_IS_NULL);
  csv_set_delim(parser_.get(), separator);
}

RowSplitter::~RowSplitter() { csv_free(parser_.get()); }

bool RowSplitter::Split(std::string_view line) {
  if (row_open_) return SplitQuoted(line);
  if (!SplitPlain(line)) return true;
  if (!quotes_are_tokens_) return SplitQuoted(line);
  if (std::ranges::find(cells(), "\"") == cells().end() && SplitQuoted(line)) return true;
  csv_fini(parser_.get(), nullptr, nullptr, nullptr);
  row_open_ = false;
  SplitPlain(line);
  return true;
}

bool RowSplitter::SplitPlain(std::string_view line) {
  const bool spaces = separator_ == ' ';
  const char separator = separator_;
  const char other_separator = spaces ? '\t' : separator;
  bool quoted = false;
  size_t count = 0;
  for (const char *at = line.begin(), *const end = line.end();; ++at) {
    const char* start = at;
    while (at != end && *at != separator && *at != other_separator) ++at;
    std::string_view cell(start, at);
    // Spaces, tabs and the quote all sort below '#'.
    if (!cell.empty() && (cell.front() < '#' || cell.back() < '#')) {
      cell = Trimmed(cell);
      quoted |= cell.starts_with('"');
    }
    if (!spaces || !cell.empty()) {
      if (count == cells_.size()) cells_.resize(2 * count + 8);
      cells_[count++] = cell;
    }
    if (at == end) break;
  }
  count_ = count;
  return quoted;
}

bool RowSplitter::SplitQuoted(std::string_view line) {
  if (!row_open_) unquoted_.clear();
  row_open_ = true;
  const auto on_cell = [](void* text, size_t size, void* context) {
    auto& self = *static_cast<RowSplitter*>(context);
    if (text != nullptr) {
      self.unquoted_.emplace_back(static_cast<const char*>(text), size);
    } else if (self.separator_ != ' ') {
      self.unquoted_.emplace_back();
    }
  };
  const auto on_row = [](int, void* self) { static_cast<RowSplitter*>(self)->row_open_ = false; };
  csv_parse(parser_.get(), line.data(), line.size(), on_cell, on_row, this);
  csv_parse(parser_.get(), "\n", 1, on_cell, on_row, this);
  if (row_open_) return false;
  count_ = unquoted_.size();
  cells_.resize(std::max(cells_.size(), count_));
  // A quoted space is kept: it may be a symbol.
  std::ranges::transform(unquoted_, cells_.begin(),
                         [](std::string_view cell) { return cell == " " ? cell : Trimmed(cell); });
  return true;
}

}  // namespace viterbi::cli
