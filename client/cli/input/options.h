#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/reading/vocabulary.h"

namespace viterbi::cli {

enum class InputFormat {
  kAuto,
  kTable,
  kNpy,
  kFasta,
  kText,
  kTokens,
  kBedGraph,
  kWig,
  kConllu,
  kChromHmm
};
enum class Header { kAuto, kPresent, kAbsent };
enum class BlankLines { kAuto, kSkip, kMissing };
enum class Percent { kRefused, kFraction, kPoints };
enum class Split { kAuto, kNone, kLines, kBlankLines };

// How to read a file. flags.h explains each field.
struct InputOptions {
  InputFormat format = InputFormat::kAuto;
  std::vector<std::string> columns;
  std::vector<std::string> missing_features;
  std::vector<std::string> missing_values;
  reading::Integers symbols = reading::Integers::kUnsaid;
  Percent percent = Percent::kRefused;
  bool transpose = false;
  bool any_order = false;
  // Set if the output places steps on chromosomes, so that row numbers would pass for coordinates.
  bool wants_coordinates = false;

  Split split = Split::kAuto;
  std::string sequence_column;
  std::string lengths_file;

  // For both, 0 means detect. ' ' means any run of spaces and tabs.
  char separator = 0;
  char decimal_mark = 0;
  Header header = Header::kAuto;
  BlankLines blank_lines = BlankLines::kAuto;
  int64_t skip_lines = 0;

  std::vector<std::string> carry;
  std::string constraint_column;

  bool NamesColumns() const {
    return !columns.empty() || !sequence_column.empty() || !constraint_column.empty() ||
           (!carry.empty() && carry != std::vector<std::string>{"symbol"});
  }
};

}  // namespace viterbi::cli
