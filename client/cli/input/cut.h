#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "client/cli/input/cell_reader.h"
#include "client/cli/input/table.h"

namespace viterbi::cli {

// A table's first lines, cut at one separator, without blank ones and comments.
struct Cut {
  Syntax syntax;
  // The commonest among the rows with a value.
  size_t width = 1;
  std::vector<Row> rows = {};
  // The first row that looks like a step, or rows.size().
  size_t first = 0;

  bool IsFull(size_t row) const { return rows[row].cells.size() == width; }
  size_t Filled(size_t row) const {
    return rows[row].cells.size() - std::ranges::count(rows[row].cells, "");
  }
  // A row's cells, if they line up with the columns. R gives its row names no heading.
  std::optional<std::vector<std::string>> AsHeader(size_t row, bool may_lack_first) const;

  // Whether test(column, cell) holds somewhere in a full row.
  bool AnyCell(size_t row, auto test) const {
    for (size_t i = 0; i < width; ++i) {
      if (test(i, rows[row].cells[i])) return true;
    }
    return false;
  }
  // Whether there are rows below `row`, and test(cell) holds for them in `column`.
  bool AllBelow(size_t row, size_t column, auto test) const {
    const auto passes = [&](const Row& below) {
      return below.cells.size() != width || test(below.cells[column]);
    };
    return row + 1 < rows.size() && std::ranges::all_of(std::span(rows).subspan(row + 1), passes);
  }
};

// A cut for each separator that makes columns of `lines`, and last one for a single column.
std::vector<Cut> CutsOf(const ReaderSetup& setup, const CellReader& values,
                        std::span<const std::string_view> lines);

// The one whose rows have values, whose header is as wide as they are, and that is most readable.
const Cut& BestCut(const ReaderSetup& setup, const CellReader& values,
                   const std::vector<Cut>& cuts);

}  // namespace viterbi::cli
