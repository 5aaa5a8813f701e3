#pragma once

#include <algorithm>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "client/cli/input/options.h"
#include "client/cli/input/splitter.h"
#include "common/reading/vocabulary.h"

namespace viterbi::cli {

inline constexpr double kMissing = std::numeric_limits<double>::quiet_NaN();

// Reads one file's cells as symbols or as numbers. "1,234" has two meanings, so it is refused
// until some other cell has shown which mark is the decimal one.
class CellReader {
 public:
  // `symbols` is null for numbers. `others` are the symbols of other columns, which only Knows
  // heeds. All must outlive the reader.
  CellReader(const reading::Vocabulary* symbols, const InputOptions& options, char separator,
             std::span<const reading::Vocabulary* const> others = {});

  // Takes note of the decimal mark if `cell` shows it.
  void Learn(std::string_view cell);
  // Gives the number or the symbol's index, or NaN if it is missing. False if it is neither.
  bool Read(std::string_view cell, double& value);
  // The same for a character of text, which needs symbols.
  std::optional<double> ReadCharacter(std::string_view character) const;
  // Why Read refused `cell`, and the remedy.
  std::string Explain(std::string_view cell) const;

  // Whether `cell` is surely a value or a word for a missing one. An unknown word is not sure.
  bool Knows(std::string_view cell) const;
  bool KnowsAny(const std::vector<std::string>& cells) const {
    return std::ranges::any_of(cells, [&](auto& cell) { return Knows(cell); });
  }
  // Whether any word is a value.
  bool open() const { return symbols_ != nullptr && symbols_->has_unknown(); }
  // Whether a line is a comment rather than a row of a table of `width` columns.
  bool IsComment(std::string_view line, Syntax syntax, size_t width) const;

 private:
  std::optional<double> ReadUnusual(std::string_view cell);
  bool IsListedAsMissing(std::string_view cell) const;
  bool HoldsSeveral(std::string_view cell) const;

  const reading::Vocabulary* symbols_;
  std::span<const reading::Vocabulary* const> others_;
  const InputOptions& options_;
  char separator_;
  char decimal_mark_;
  std::vector<double> missing_numbers_;
};

}  // namespace viterbi::cli
