#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace viterbi::cli {

enum class InputFormat { kAuto, kTable, kNpy, kFasta, kText, kTokens };
enum class Header { kAuto, kPresent, kAbsent };
enum class BlankLines { kAuto, kSkip, kMissing };
enum class DecimalMark { kAuto, kPoint, kComma };
enum class SymbolForm { kAuto, kNames, kIndices };
enum class Split { kAuto, kNone, kLines, kBlankLines };

// How to read a file. flags.h explains each field.
struct InputOptions {
  InputFormat format = InputFormat::kAuto;
  std::vector<std::string> columns;
  std::vector<std::string> missing_features;
  std::vector<std::string> missing_values;
  SymbolForm symbols = SymbolForm::kAuto;
  bool transpose = false;

  Split split = Split::kAuto;
  std::string sequence_column;
  std::string lengths_file;

  // 0 means detect; ' ' means any run of spaces and tabs.
  char separator = 0;
  DecimalMark decimal = DecimalMark::kAuto;
  Header header = Header::kAuto;
  BlankLines blank_lines = BlankLines::kAuto;
  int64_t skip_lines = 0;

  std::vector<std::string> carry;
  std::string constraint_column;
};

}  // namespace viterbi::cli
