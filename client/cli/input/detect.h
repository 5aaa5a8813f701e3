#pragma once

#include "absl/status/statusor.h"
#include "client/cli/input/formats.h"

namespace viterbi::cli {

struct TextFormat {
  InputFormat format;
  // Between tokens.
  char separator = ' ';
};

// Tells tables, FASTA, text and tokens apart by the flags, the file's name, the model's symbols and
// the first lines, none of which it consumes.
absl::StatusOr<TextFormat> DetectTextFormat(const ReaderSetup& setup);

}  // namespace viterbi::cli
