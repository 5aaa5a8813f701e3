#include "client/cli/decode/transitions_file.h"

#include <fmt/core.h>

#include "client/cli/input/values.h"
#include "common/status_macros.h"
#include "common/text.h"

namespace viterbi::cli {

absl::StatusOr<TransitionsFile> TransitionsFile::Open(const std::string& path, int32_t states) {
  TransitionsFile file;
  file.path_ = path;
  file.states_ = states;
  // To the .npy reader, T×K×K is T sequences of K steps.
  v1::ModelSchema schema;
  schema.add_columns()->set_count(states);
  InputOptions options;
  options.format = InputFormat::kNpy;
  auto rows = InputFiles::Open({path}, schema, options);
  if (!rows.ok())
    return file.Refuse(std::filesystem::exists(path) ? "it is no .npy file of that shape"
                                                     : "there is no such file");
  file.rows_ = *std::move(rows);
  return file;
}

absl::Status TransitionsFile::Fill(Block& block) {
  for (int64_t step = 0; step < block.steps; ++step) {
    Block table;
    const absl::StatusOr<bool> more = rows_->Next(states_, table);
    if (!more.ok()) return Refuse(MessageOf(more.status()));
    if (!*more) return Refuse("it has too few");
    if (table.steps != states_ || !table.ends_sequence) return Refuse("its shape is another");
    AppendValues(std::move(table.values), block.transitions);
  }
  return absl::OkStatus();
}

absl::Status TransitionsFile::Finish() {
  Block table;
  const absl::StatusOr<bool> more = rows_->Next(1, table);
  if (!more.ok()) return Refuse(MessageOf(more.status()));
  return *more ? Refuse("it has too many") : absl::OkStatus();
}

absl::Status TransitionsFile::Refuse(std::string_view cause) const {
  return absl::InvalidArgumentError(
      fmt::format("--transitions {} must hold a {}×{} table for each step, each sequence's first "
                  "included, but {}",
                  path_, states_, states_, cause));
}

}  // namespace viterbi::cli
