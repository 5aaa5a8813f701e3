#include "client/cli/input/open.h"

#include <fmt/core.h>

#include <cmath>
#include <utility>

#include "client/cli/input/columns.h"
#include "client/cli/input/detect.h"
#include "client/cli/input/formats.h"
#include "client/cli/input/values.h"
#include "client/cli/text.h"
#include "common/status_macros.h"

namespace viterbi::cli {
namespace {

absl::Status Refuse(const std::string& message) { return absl::InvalidArgumentError(message); }

// A flag that a format would ignore shows that the user expects another format.
absl::Status CheckFlags(InputFormat format, const InputOptions& options) {
  const bool table = format == InputFormat::kTable;
  const bool npy = format == InputFormat::kNpy;
  if (options.transpose && !npy) return Refuse("--transpose is for .npy files");
  if (table && options.split == Split::kLines)
    return Refuse("--split lines is for text and tokens");
  if (table) return absl::OkStatus();
  if (!options.sequence_column.empty() || !options.constraint_column.empty() ||
      (!options.columns.empty() && !npy)) {
    return Refuse("this file is not a table, so it has no columns to choose");
  }
  if (!options.carry.empty() && (npy || options.carry != std::vector<std::string>{"symbol"})) {
    return Refuse("--carry takes a table's columns, or \"symbol\" for text, tokens and FASTA");
  }
  if (options.split != Split::kAuto && (npy || format == InputFormat::kFasta)) {
    return Refuse("--split is for tables, text and tokens");
  }
  return absl::OkStatus();
}

MaybeReader OpenFormat(Source& source, const v1::GetModelResponse& model,
                       const InputOptions& options) {
  VITERBI_ASSIGN_OR_RETURN(Layout layout, ExpectedLayout(model, options));
  ReaderSetup setup = {source, model, options, std::move(layout), std::nullopt};
  if (options.format == InputFormat::kNpy ||
      (options.format == InputFormat::kAuto && source.buffered().starts_with('\x93'))) {
    VITERBI_RETURN_IF_ERROR(CheckFlags(InputFormat::kNpy, options));
    return OpenNpy(std::move(setup));
  }
  if (source.buffered().starts_with("PK\3\4")) {
    return Refuse(
        "this is a zip archive, such as .npz or .xlsx; save one .npy or CSV file instead");
  }
  source.BeginText();
  std::string_view line;
  for (int64_t i = 0; i < options.skip_lines; ++i) {
    if (source.NextLine(line, /*may_stall=*/false) == Source::Got::kEnd) break;
  }
  if (model.info().emission() == "categorical") setup.symbols.emplace(model, options);
  VITERBI_ASSIGN_OR_RETURN(const TextFormat text, DetectTextFormat(setup));
  VITERBI_RETURN_IF_ERROR(source.status());
  VITERBI_RETURN_IF_ERROR(CheckFlags(text.format, options));
  if (text.format == InputFormat::kTable) return OpenTable(std::move(setup));
  setup.layout.carried = options.carry;
  if (text.format == InputFormat::kFasta) return OpenFasta(std::move(setup));
  if (text.format == InputFormat::kText) return OpenText(std::move(setup));
  return OpenTokens(std::move(setup), text.separator);
}

absl::StatusOr<std::vector<int64_t>> ReadLengths(const std::string& path) {
  v1::GetModelResponse one_number;
  one_number.mutable_info()->set_column_count(1);
  const auto lists = ReadSequences(path, one_number, {});
  if (absl::IsInvalidArgument(lists.status())) {
    return Refuse(fmt::format(
        "--lengths takes an .npy file, or bare numbers in one column or on one line ({})",
        MessageOf(lists.status())));
  }
  VITERBI_RETURN_IF_ERROR(lists.status());
  std::vector<int64_t> lengths;
  double total = 0;
  for (const v1::Observations& list : *lists) {
    for (const double length : ToDoubles(list.values())) {
      total += length;
      if (!(length >= 0 && total < 1e18) || std::trunc(length) != length) {
        return InFile(path, Refuse(fmt::format("{} is not a length", length)));
      }
      lengths.push_back(static_cast<int64_t>(length));
    }
  }
  return lengths;
}

absl::StatusOr<std::vector<v1::Observations>> ReadAll(const std::string& path,
                                                      const v1::GetModelResponse& model,
                                                      const InputOptions& options) {
  VITERBI_ASSIGN_OR_RETURN(const auto source, Source::Open(path));
  VITERBI_ASSIGN_OR_RETURN(const auto reader, OpenReader(*source, model, options));
  const int64_t block_steps = (1 << 16) / std::ssize(reader->layout().columns) + 1;
  std::vector<v1::Observations> sequences;
  v1::Array values;
  for (int64_t steps = 0;;) {
    Block block;
    VITERBI_ASSIGN_OR_RETURN(const bool more, reader->Next(block_steps, block));
    if (!more) return sequences;
    VITERBI_RETURN_IF_ERROR(block.fault);
    AppendValues(std::move(block.values), values);
    steps += block.steps;
    if (block.ends_sequence) {
      sequences.push_back(
          ToObservations(std::exchange(values, {}), std::exchange(steps, 0), reader->layout()));
    }
  }
}

}  // namespace

MaybeReader OpenReader(Source& source, const v1::GetModelResponse& model,
                       const InputOptions& options) {
  VITERBI_ASSIGN_OR_RETURN(auto reader, OpenFormat(source, model, options));
  if (options.lengths_file.empty()) return reader;
  VITERBI_ASSIGN_OR_RETURN(std::vector<int64_t> lengths, ReadLengths(options.lengths_file));
  return SplitByLengths(std::move(reader), std::move(lengths));
}

absl::StatusOr<std::vector<v1::Observations>> ReadSequences(const std::string& path,
                                                            const v1::GetModelResponse& model,
                                                            const InputOptions& options) {
  auto sequences = ReadAll(path, model, options);
  if (!sequences.ok()) return InFile(path, sequences.status());
  return sequences;
}

}  // namespace viterbi::cli
