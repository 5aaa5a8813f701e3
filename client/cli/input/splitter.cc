#include "client/cli/input/splitter.h"

#include <csv.h>

#include <algorithm>

#include "common/text.h"

namespace viterbi::cli {

Splitter::Splitter(Syntax syntax) : syntax_(syntax), parser_(std::make_unique<csv_parser>()) {
  csv_init(parser_.get(), CSV_EMPTY_IS_NULL | CSV_REPALL_NL);
  csv_set_delim(parser_.get(), syntax.separator);
  csv_set_blk_size(parser_.get(), 4096);
  // No text has a NUL.
  if (!syntax.quoting) csv_set_quote(parser_.get(), 0);
}

Splitter::~Splitter() { csv_free(parser_.get()); }

bool Splitter::Feed(std::string_view bytes) {
  std::string spaced;
  if (syntax_.separator == ' ' && bytes.find('\t') != std::string_view::npos) {
    std::ranges::replace(spaced = bytes, '\t', ' ');
    bytes = spaced;
  }
  const auto on_cell = [](void* text, size_t size, void* context) {
    auto& self = *static_cast<Splitter*>(context);
    const std::string_view cell(static_cast<char*>(text), size);
    if (self.syntax_.separator == ' ') {
      if (text != nullptr) self.Add(cell);
    } else if (!self.syntax_.quoting && size > 2 && cell[0] == '"') [[unlikely]] {
      self.Add(SplitLine(cell, {})[0]);
    } else {
      self.Add(cell);
    }
  };
  const auto on_row = [](int, void* self) { static_cast<Splitter*>(self)->row_ended_ = true; };
  row_ended_ = false;
  csv_parse(parser_.get(), bytes.data(), bytes.size(), on_cell, on_row, this);
  return row_ended_;
}

bool Splitter::Split(std::string_view line) {
  if (row_ended_) Clear();
  Feed(line);
  return Feed("\n");
}

void Splitter::Add(std::string_view cell) {
  // A quoted space is kept: it may be a symbol.
  if (cell.size() > 1) cell = Trimmed(cell);
  const size_t start = ends_.back();
  if (text_.size() < start + cell.size()) text_.resize(2 * (start + cell.size()));
  // Most cells are too short to be worth a call to memcpy.
  for (char* out = text_.data() + start; const char byte : cell) *out++ = byte;
  ends_.push_back(start + cell.size());
}

std::vector<std::string> Splitter::Copy() const {
  std::vector<std::string> cells(size());
  for (size_t i = 0; i < cells.size(); ++i) cells[i] = (*this)[i];
  return cells;
}

std::vector<std::string> SplitLine(std::string_view line, Syntax syntax) {
  Splitter splitter(syntax);
  return splitter.Split(line) ? splitter.Copy() : std::vector{std::string(line)};
}

}  // namespace viterbi::cli
