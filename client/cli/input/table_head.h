#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/input/options.h"
#include "client/cli/input/source.h"
#include "client/cli/input/symbols.h"

namespace viterbi::cli {

// What the first lines of a table show.
struct TableHead {
  char separator = 0;
  // The cells in a row.
  size_t width = 0;
  // `width` names, or none.
  std::vector<std::string> header;
  // Whether a blank line follows every row, as Python's csv module writes them on Windows.
  bool double_spaced = false;
  // The cells of the first line above the table, if there is one.
  std::vector<std::string> title;
  // The first data rows that have `width` cells.
  std::vector<std::vector<std::string>> rows;
};

// A column's name in the header, or "column N" with N from 1.
std::string ColumnName(const TableHead& head, size_t column);

// For a message: the header's names, or the number of columns.
std::string DescribeColumns(const TableHead& head);

// What is known of a table before it is read.
struct TableClues {
  const InputOptions& options;
  // Null if the observations are numbers.
  const Symbols* symbols;
  // Names that a header may hold.
  std::vector<std::string> names;
  // The numbers in one observation.
  size_t columns;
  // A `scores` model's states name its columns, but a cell of data may hold one too.
  std::vector<std::string> states = {};
};

// Works out the separator and the header, and consumes the lines above the first data row. On a
// live pipe it waits for that row and no longer.
absl::StatusOr<TableHead> ReadTableHead(Source& source, const TableClues& clues);

}  // namespace viterbi::cli
