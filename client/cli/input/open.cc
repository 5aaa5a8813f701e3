#include "client/cli/input/open.h"

#include <fmt/core.h>

#include <cmath>
#include <utility>

#include "client/cli/input/formats.h"
#include "client/cli/input/values.h"
#include "common/status_macros.h"
#include "common/text.h"

namespace viterbi::cli {
namespace {

absl::Status Refuse(const std::string& message) { return absl::InvalidArgumentError(message); }

// A flag that a format would ignore shows that the user expects another format.
absl::Status CheckFlags(InputFormat format, const InputOptions& options) {
  using enum InputFormat;
  const auto is = [&](auto... formats) { return ((format == formats) || ...); };
  const bool rows = is(kTable, kChromHmm, kBedGraph, kWig, kConllu);
  const bool by_line =
      is(kTokens) && (options.split == Split::kLines || options.split == Split::kAuto);
  if (options.transpose && !is(kNpy)) return Refuse("--transpose is for .npy files");
  if (options.split != Split::kAuto &&
      (is(kNpy, kFasta, kBedGraph, kWig) || (is(kConllu) && options.split != Split::kBlankLines) ||
       (!by_line && !options.sequence_column.empty()) ||
       (rows && options.split == Split::kLines))) {
    return Refuse(
        "--split cannot go with this format, nor with --sequence-column unless a line is a "
        "sequence");
  }
  if (rows) return absl::OkStatus();
  if (!options.constraint_column.empty() || (!options.sequence_column.empty() && !by_line) ||
      (!options.columns.empty() && !is(kNpy, kTokens))) {
    return Refuse("this file is not a table of steps, so it has no columns to choose");
  }
  if (!options.carry.empty() && (is(kNpy) || options.carry != std::vector<std::string>{"symbol"})) {
    return Refuse("--carry takes a table's columns, or \"symbol\" for text, tokens and FASTA");
  }
  return absl::OkStatus();
}

absl::Status CheckNotForPython(Source& source) {
  const auto refuse = [](const char* format, const char* read) {
    return Refuse(fmt::format(
        "this is {}; save it as CSV or .npy, or decode it in Python: client.decode(name, {})",
        format, read));
  };
  constexpr size_t kStartBytes = 512;
  while (source.buffered().size() < kStartBytes && !source.Stalled() && source.Fill()) {
  }
  const std::string_view start = source.buffered().substr(0, kStartBytes);
  if (start.starts_with("PAR1\x15")) return refuse("a Parquet file", "pandas.read_parquet(path)");
  if (start.starts_with("ARROW1"))
    return refuse("an Arrow or Feather file", "pandas.read_feather(path)");
  if (start.starts_with("\xD0\xCF\x11\xE0"))
    return refuse("an Excel workbook (.xls)", "pandas.read_excel(path)");
  if (!start.starts_with("PK\3\4")) return absl::OkStatus();
  if (start.find(".npy") != start.npos || source.extension() == ".npz")
    return refuse("NumPy's .npz archive", "numpy.load(path)[key]");
  if (start.find(".xml") != start.npos || source.extension() == ".xlsx")
    return refuse("an Excel workbook (.xlsx)", "pandas.read_excel(path)");
  return Refuse("this is a zip archive; unpack it");
}

MaybeReader OpenFormat(ReaderSetup setup) {
  Source& source = setup.source;
  VITERBI_RETURN_IF_ERROR(CheckNotForPython(source));
  InputFormat format = setup.options.format;
  if (format == InputFormat::kAuto && source.buffered().starts_with('\x93'))
    format = InputFormat::kNpy;
  if (format != InputFormat::kNpy) {
    source.BeginText();
    source.SkipTo(setup.options.skip_lines);
  }
  if (format == InputFormat::kAuto) {
    VITERBI_ASSIGN_OR_RETURN(format, DetectFormat(setup));
  }
  VITERBI_RETURN_IF_ERROR(source.status());
  if (format == InputFormat::kTable && setup.options.split == Split::kLines)
    format = InputFormat::kTokens;
  VITERBI_RETURN_IF_ERROR(CheckFlags(format, setup.options));
  if (format == InputFormat::kFasta || format == InputFormat::kText ||
      format == InputFormat::kTokens)
    setup.layout.carried = setup.options.carry;
  // In the order of InputFormat.
  constexpr std::array kOpeners = {OpenTable,    OpenNpy, OpenFasta,  OpenText,    OpenTokens,
                                   OpenBedGraph, OpenWig, OpenConllu, OpenChromHmm};
  return kOpeners[static_cast<int>(format) - 1](std::move(setup));
}

absl::StatusOr<std::vector<int64_t>> ReadLengths(const std::string& path) {
  v1::ModelSchema one_number;
  one_number.add_columns()->set_count(1);
  const auto lists = ReadSequences(path, one_number, {});
  if (!lists.ok()) {
    return Refuse(fmt::format(
        "--lengths takes an .npy file, or bare numbers in one column or on one line ({})",
        MessageOf(lists.status())));
  }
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

Block Failure(size_t file, const std::string& path, const absl::Status& status) {
  Block block;
  block.file = file;
  block.sequence = NameOf(path).stem();
  block.ends_sequence = true;
  block.fault = status;
  return block;
}

}  // namespace

absl::StatusOr<std::unique_ptr<InputFiles>> InputFiles::Open(std::vector<std::string> paths,
                                                             const v1::ModelSchema& schema,
                                                             const InputOptions& options) {
  std::unique_ptr<InputFiles> files(new InputFiles);
  files->paths_ = std::move(paths);
  files->options_ = options;
  VITERBI_RETURN_IF_ERROR(files->Describe(schema));
  while (!files->reader_) {
    if (files->opened_ == files->paths_.size())
      return InFile(files->paths_[0], files->failures_[0].fault);
    if (const absl::Status status = files->OpenNext(); !status.ok()) {
      files->failures_.push_back(
          Failure(files->opened_ - 1, files->paths_[files->opened_ - 1], status));
    }
  }
  files->layout_ = files->reader_->layout();
  files->layout_.many_sequences |= files->paths_.size() > 1;
  return files;
}

absl::Status InputFiles::Describe(const v1::ModelSchema& schema) {
  for (const v1::ColumnGroup& group : schema.columns()) {
    wanted_.count += group.count();
    wanted_.names.insert(wanted_.names.end(), group.features().begin(), group.features().end());
    bits_ &= group.kind() == v1::ColumnGroup::KIND_BIT;
    wanted_.mixed.resize(wanted_.count);
    if (group.kind() != v1::ColumnGroup::KIND_SYMBOL) continue;
    NameTable tokens(group.symbols_size() + group.missing_symbols_size() +
                     options_.missing_values.size());
    for (const std::string& symbol : group.symbols()) tokens.Add(symbol);
    for (const std::string& symbol : group.missing_symbols()) tokens.Add(symbol);
    for (const std::string& value : options_.missing_values) tokens.Add(value);
    const int32_t unknown = group.has_unknown_symbol() ? tokens.Find(group.unknown_symbol())
                                                       : reading::Vocabulary::kRefused;
    wanted_.mixed.back() = &symbols_.emplace_back(group.symbol_count(), std::move(tokens),
                                                  group.symbols_size(), unknown);
  }
  wanted_.names_are_states = wanted_.names.empty() && schema.column_per_state();
  if (wanted_.names_are_states)
    wanted_.names.assign(schema.states().begin(), schema.states().end());
  const absl::Status status = wanted_.Omit(options_.missing_features);
  if (wanted_.mixed.size() == 1) wanted_.symbols = wanted_.mixed[0];
  if (wanted_.mixed.size() == 1 || symbols_.empty()) wanted_.mixed.clear();
  return status.ok() ? status : Refuse(fmt::format("--missing-features: {}", MessageOf(status)));
}

absl::Status InputFiles::OpenNext() {
  VITERBI_ASSIGN_OR_RETURN(source_, Source::Open(paths_[opened_++]));
  source_->set_before_waiting([this] { before_waiting_(); });
  Layout layout;
  layout.columns = wanted_.names;
  layout.columns.resize(wanted_.count);
  layout.missing_features = wanted_.omitted;
  VITERBI_ASSIGN_OR_RETURN(auto reader,
                           OpenFormat({*source_, wanted_, bits_, options_, std::move(layout)}));
  if (!options_.lengths_file.empty()) {
    VITERBI_ASSIGN_OR_RETURN(std::vector<int64_t> lengths, ReadLengths(options_.lengths_file));
    VITERBI_ASSIGN_OR_RETURN(reader, SplitByLengths(std::move(reader), std::move(lengths)));
  }
  const Layout& own = reader->layout();
  if (!layout_.columns.empty() && (own.has_coordinates != layout_.has_coordinates ||
                                   own.carried.size() != layout_.carried.size())) {
    return Refuse("its output would have other columns than the first file's; decode it alone");
  }
  reader_ = std::move(reader);
  return absl::OkStatus();
}

absl::StatusOr<bool> InputFiles::Next(int64_t max_steps, Block& block) {
  while (failures_.empty()) {
    if (!reader_ && opened_ == paths_.size()) return false;
    absl::Status status = reader_ ? absl::OkStatus() : OpenNext();
    const std::string& path = paths_[opened_ - 1];
    if (status.ok()) {
      const int64_t bytes = source_->file().bytes_read();
      const absl::StatusOr<bool> more = reader_->Next(max_steps, block = {});
      bytes_read_ += source_->file().bytes_read() - bytes;
      if (more.value_or(false)) {
        const Layout& own = reader_->layout();
        if (!own.many_sequences)
          block.sequence = own.title.empty() ? NameOf(path).stem().string() : own.title;
        block.file = opened_ - 1;
        spoilt_ = (spoilt_ || !block.fault.ok()) && !block.ends_sequence;
        return true;
      }
      status = more.status();
      for (const std::string& note : reader_->Notes())
        notes_.push_back(paths_.size() > 1 ? fmt::format("{}: {}", path, note) : note);
      reader_.reset();
    }
    if (status.ok()) continue;
    if (paths_.size() == 1) return status;
    // The first only ends a sequence whose own fault has been told.
    failures_.resize(std::exchange(spoilt_, false) ? 2 : 1, Failure(opened_ - 1, path, status));
  }
  block = std::move(failures_.front());
  failures_.pop_front();
  return true;
}

absl::StatusOr<std::vector<v1::Observations>> ReadSequences(const std::string& path,
                                                            const v1::ModelSchema& schema,
                                                            const InputOptions& options) {
  VITERBI_ASSIGN_OR_RETURN(const auto reader, InputFiles::Open({path}, schema, options));
  const int64_t block_steps = (1 << 16) / std::ssize(reader->layout().columns) + 1;
  std::vector<v1::Observations> sequences;
  v1::Array values;
  for (int64_t steps = 0;;) {
    Block block;
    const absl::StatusOr<bool> more = reader->Next(block_steps, block);
    VITERBI_RETURN_IF_ERROR(InFile(path, more.ok() ? block.fault : more.status()));
    if (!*more) return sequences;
    AppendValues(std::move(block.values), values);
    steps += block.steps;
    if (block.ends_sequence) {
      sequences.push_back(
          ToObservations(std::exchange(values, {}), std::exchange(steps, 0), reader->layout()));
    }
  }
}

}  // namespace viterbi::cli
