#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/input/formats.h"

namespace viterbi::cli {

struct Row {
  // Its first and last line in the file, from 1.
  int64_t line = 0;
  int64_t last_line = 0;
  std::vector<std::string> cells;
  // Its first line, until the source moves on.
  std::string_view text = {};
};

// What the first lines of a table show.
struct TableHead {
  Syntax syntax;
  size_t width = 0;
  // `width` names, or none.
  std::vector<std::string> header = {};
  // The first rows below it that have `width` cells.
  std::vector<Row> rows = {};
  // Whether a blank line follows every row, as Python's csv module writes them on Windows.
  bool double_spaced = false;

  // A column's heading, or "column N" with N from 1.
  std::string NameOf(size_t column) const;
  reading::Content ContentOf(size_t column, const ReaderSetup& setup) const;
};

// Finds the separator and the header, and consumes the lines above the first step. On a live pipe
// it waits for that step and no longer.
absl::StatusOr<TableHead> ReadTableHead(const ReaderSetup& setup);

// The same for a file whose lines hold many steps each.
struct LineHead {
  Syntax syntax;
  // Which of the first columns are steps, and whether those after them are.
  std::vector<bool> is_step = {};
  bool more_steps = true;
  size_t header_width = SIZE_MAX;
  // The column that names each line's sequence.
  std::optional<size_t> id = {};
};
absl::StatusOr<LineHead> ReadLineHead(const ReaderSetup& setup);

// What each of a table's columns is for, as indices from 0.
struct ColumnRoles : reading::Choice {
  std::vector<size_t> carried;
  std::optional<size_t> sequence;
  std::optional<size_t> constraint;
};

// Whether a flag gives a column by name rather than by number.
inline bool IsColumnName(std::string_view text) {
  return text.find_first_not_of("0123456789-") != text.npos;
}
// The columns that `flag` gives by name, by number from 1, or as a range of numbers.
absl::StatusOr<std::vector<size_t>> FindColumns(const TableHead& head, std::string_view flag,
                                                const std::vector<std::string>& names);
// Also completes the layout of `setup`.
absl::StatusOr<ColumnRoles> AssignColumns(const TableHead& head, ReaderSetup& setup);

// What a format such as WIG adds to a plain table. Failures leave out the line.
class Dialect {
 public:
  enum class Line { kRow, kSkipped, kNewSequence };

  virtual ~Dialect() = default;
  virtual absl::StatusOr<Line> Judge(std::string_view line) = 0;
  // Appends a row's start and end, if the format has coordinates.
  virtual absl::Status Locate(const Splitter& /*row*/, std::vector<std::string>& /*carried*/) {
    return absl::OkStatus();
  }

  // The name of the next sequence, once a line has given one.
  std::string sequence;
};

// Reads the rows below `head`. `dialect` may be null.
MaybeReader OpenRows(ReaderSetup setup, TableHead head, std::unique_ptr<Dialect> dialect);

}  // namespace viterbi::cli
