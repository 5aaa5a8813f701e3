#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "client/cli/input/numbers.h"
#include "client/cli/input/symbols.h"

namespace viterbi::cli {

// Reads a cell or a word as a symbol if the model is categorical, and otherwise as a number.
class CellReader {
 public:
  CellReader(std::optional<Symbols> symbols, const InputOptions& options, char separator)
      : symbols_(std::move(symbols)), numbers_(options, separator == ';') {}

  // Stores NaN and returns false if `cell` cannot be read.
  bool Read(std::string_view cell, double& value) {
    if (!symbols_) {
      if (numbers_.Read(cell, value)) return true;
      value = kMissing;
      return false;
    }
    const std::optional<double> symbol = symbols_->Read(cell);
    value = symbol.value_or(kMissing);
    return symbol.has_value();
  }

  std::string Explain(std::string_view cell) const {
    return symbols_ ? symbols_->Explain(cell) : numbers_.Explain(cell);
  }

  void Learn(std::string_view cell) { numbers_.Learn(cell); }
  // Null for numbers.
  const Symbols* symbols() const { return symbols_ ? &*symbols_ : nullptr; }

 private:
  std::optional<Symbols> symbols_;
  Numbers numbers_;
};

}  // namespace viterbi::cli
