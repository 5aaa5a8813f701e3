#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "client/cli/input/table_head.h"

namespace viterbi::cli {

// One of a table's first rows that is not blank.
struct SampleRow {
  // Indices into the sampled lines: its first, and one past its last.
  size_t line = 0;
  size_t end_line = 0;
  std::string_view text;
  // A comment's cells are those after its '#'.
  bool comment = false;
  std::vector<std::string> cells;
};

struct TableSample {
  char separator = 0;
  // The usual number of cells.
  size_t width = 0;
  std::vector<SampleRow> rows;
};

// Cuts `lines` with the separator that makes a table of them.
TableSample SampleTable(std::span<const std::string_view> lines, const TableClues& clues);

std::vector<std::string> SplitLine(std::string_view line, char separator);

// Whether a line starts with '#', and not as a spreadsheet's error or one of `symbols` does.
bool MayBeComment(std::string_view line, const Symbols* symbols);

}  // namespace viterbi::cli
