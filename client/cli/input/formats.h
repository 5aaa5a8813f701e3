#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/cli/input/options.h"
#include "client/cli/input/reader.h"
#include "client/cli/input/source.h"
#include "client/cli/input/splitter.h"
#include "common/reading/columns.h"

namespace viterbi::cli {

// What every format's reader is made from. The references outlive the reader.
struct ReaderSetup {
  Source& source;
  const reading::Wanted& wanted;
  // Whether the model takes bits alone.
  bool bits;
  InputOptions options;
  // With the model's columns filled in.
  Layout layout;
};

using MaybeReader = absl::StatusOr<std::unique_ptr<Reader>>;

// The format of a text file: by its signature, else by its extension, else by its first lines.
absl::StatusOr<InputFormat> DetectFormat(const ReaderSetup& setup);
// How to cut lines that hold many steps each. `lines` are the first ones.
Syntax ListSyntax(const ReaderSetup& setup, std::span<const std::string_view> lines);
// Whether quotes quote in this file, given its separator and its first lines.
Syntax SyntaxOf(const ReaderSetup& setup, char separator, std::span<const std::string_view> lines);
// bedGraph has tabs or spaces, but a spreadsheet saves it with commas.
inline Syntax IntervalSyntax(std::string_view line) {
  const bool commas = line.find_first_of(" \t") == line.npos;
  return {commas ? ',' : ' ', commas};
}
// The next lines that are neither blank nor "# " comments: `count`, and more if they are at hand.
std::vector<std::string_view> FirstLines(Source& source, size_t count, size_t max_line_bytes);

// A step per row.
MaybeReader OpenTable(ReaderSetup setup);
MaybeReader OpenBedGraph(ReaderSetup setup);
MaybeReader OpenWig(ReaderSetup setup);
MaybeReader OpenConllu(ReaderSetup setup);
MaybeReader OpenChromHmm(ReaderSetup setup);
MaybeReader OpenNpy(ReaderSetup setup);
// A step per character.
MaybeReader OpenFasta(ReaderSetup setup);
MaybeReader OpenText(ReaderSetup setup);
// A step per word or cell.
MaybeReader OpenTokens(ReaderSetup setup);

// Cuts the one sequence of `reader` into sequences of the given lengths.
MaybeReader SplitByLengths(std::unique_ptr<Reader> reader, std::vector<int64_t> lengths);

}  // namespace viterbi::cli
