#pragma once

#include <span>
#include <string>

#include "client/cli/input/symbols.h"
#include "client/cli/input/table_sample.h"

// What sets a header apart from data when neither the model nor a flag gives its names. Taking one
// for the other would shift every step, so too little evidence means doubt, never a guess.

namespace viterbi::cli {

// Whether `cells`, which hold no value, are still no names: "?", "<5", or a date above a date.
bool IsSpoiltData(std::span<const std::string> cells, std::span<const std::string> below);

// Whether `cells`, which hold no symbol, are names rather than a step that the model does not know.
bool IsHeaderOfSymbols(std::span<const std::string> cells, std::span<const std::string> below,
                       const Symbols& symbols);

enum class FirstRow {
  kData,
  kHeader,
  kDoubtful,
  // Data, unless more rows follow.
  kDataIfAlone,
};

// Judges the first of `table`'s rows that is no comment. It holds values, but so do some headers.
FirstRow JudgeFirstRow(const TableSample& table, const TableClues& clues, const Source& source);

}  // namespace viterbi::cli
