#include "server/convert/model/schema.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/reading/columns.h"
#include "server/convert/model/parameters.h"
#include "server/convert/request/observed_values.h"

namespace viterbi::convert {
namespace {

absl::Status Copy(std::span<const std::string> names, Names& into, Reservation& memory) {
  size_t bytes = 0;
  for (const std::string& name : names) bytes += 2 * sizeof(std::string) + name.size();
  VITERBI_RETURN_IF_ERROR(memory.Grow(bytes));
  into.Add(names.begin(), names.end());
  return absl::OkStatus();
}

absl::Status WriteStates(const CompiledModel& model, auto& message, Reservation& memory) {
  for (const int32_t label : model.label_of_state) {
    VITERBI_RETURN_IF_ERROR(Copy({&model.labels[label], 1}, *message.mutable_labels(), memory));
  }
  return Copy(model.states.names(), *message.mutable_states(), memory);
}

absl::Status WriteSymbols(const Vocabulary& vocabulary, auto& message, Reservation& memory) {
  const std::span<const std::string> tokens = vocabulary.tokens().names();
  if (vocabulary.has_unknown()) message.set_unknown_symbol(tokens[vocabulary.unknown()]);
  VITERBI_RETURN_IF_ERROR(
      Copy(tokens.first(vocabulary.named_count()), *message.mutable_symbols(), memory));
  return Copy(tokens.subspan(vocabulary.named_count()), *message.mutable_missing_symbols(), memory);
}

bool HasColumnPerState(const CompiledModel& model) {
  return model.column_kind == v1::ColumnGroup::KIND_SCORE && !model.tied;
}

// Describes the columns in [first, end).
absl::Status AddGroup(const CompiledModel& model, int32_t first, int32_t end,
                      v1::ColumnGroup::Kind kind, const Vocabulary& vocabulary,
                      v1::ModelSchema& schema, Reservation& memory) {
  VITERBI_RETURN_IF_ERROR(memory.Grow(2 * sizeof(v1::ColumnGroup)));
  v1::ColumnGroup& group = *schema.add_columns();
  group.set_kind(kind);
  group.set_count(end - first);
  group.set_symbol_count(vocabulary.count());
  if (const std::span<const std::string> features = model.features.names(); !features.empty()) {
    VITERBI_RETURN_IF_ERROR(
        Copy(features.subspan(first, end - first), *group.mutable_features(), memory));
  }
  return WriteSymbols(vocabulary, group, memory);
}

}  // namespace

absl::Status WriteNames(const CompiledModel& model, v1::ModelNames& names, Reservation& memory) {
  VITERBI_RETURN_IF_ERROR(WriteStates(model, names, memory));
  VITERBI_RETURN_IF_ERROR(Copy(model.features.names(), *names.mutable_features(), memory));
  return WriteSymbols(model.vocabulary, names, memory);
}

absl::Status WriteSchema(const CompiledModel& model, v1::ModelSchema& schema, Reservation& memory) {
  VITERBI_RETURN_IF_ERROR(WriteStates(model, schema, memory));
  schema.set_column_per_state(HasColumnPerState(model));
  if (model.parts.empty()) {
    return AddGroup(model, 0, model.column_count, model.column_kind, model.vocabulary, schema,
                    memory);
  }
  const std::vector<int32_t>& part_of = model.part_of_column;
  for (int32_t first = 0, end = 0; first < model.column_count; first = end) {
    while (end < model.column_count && part_of[end] == part_of[first]) ++end;
    const auto& [kind, vocabulary] = model.parts[part_of[first]];
    VITERBI_RETURN_IF_ERROR(AddGroup(model, first, end, kind, vocabulary, schema, memory));
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::MatchColumnsResponse> MatchColumns(const CompiledModel& model,
                                                      const v1::MatchColumnsRequest& request,
                                                      Reservation& memory) {
  reading::Wanted wanted;
  wanted.count = model.column_count;
  wanted.names_are_states = model.features.empty() && HasColumnPerState(model);
  if (model.vocabulary.count() > 0) wanted.symbols = &model.vocabulary;
  const std::span<const std::string> names =
      (wanted.names_are_states ? model.states : model.features).names();
  size_t bytes = reading::MatchingBytes(names) + reading::MatchingBytes(request.missing_features());
  for (const v1::TableColumn& column : request.columns())
    bytes += reading::MatchingBytes(std::span(&column.heading(), 1));
  VITERBI_RETURN_IF_ERROR(memory.Grow(bytes));
  wanted.names.assign(names.begin(), names.end());
  const absl::Status omitted = wanted.Omit(
      std::vector(request.missing_features().begin(), request.missing_features().end()));
  if (!omitted.ok()) return BadObservations(absl::StrCat("missing_features: ", omitted.message()));

  constexpr int kFirstCells = 200;
  reading::Table table;
  for (const v1::TableColumn& column : request.columns()) {
    const auto first = column.cells().begin();
    const std::vector<std::string_view> cells(first,
                                              first + std::min(column.cells_size(), kFirstCells));
    const bool names_symbols = wanted.symbols != nullptr && wanted.symbols->numbering().most();
    table.headings.push_back(column.heading());
    table.contents.push_back(!cells.empty()  ? reading::ContentOf(cells, wanted.symbols)
                             : names_symbols ? reading::Content::kSymbols
                                             : reading::Content::kNumbers);
  }
  const absl::StatusOr<reading::Choice> choice = reading::ChooseColumns(wanted, table);
  if (!choice.ok()) {
    return BadObservations(absl::StrCat(
        choice.status().message(), ". Give just the model's columns, in its order",
        model.features.empty() ? "" : " and under its names or named by `features`",
        model.features.size() > 1 ? ", or list those that the input lacks in missing_features"
                                  : ""));
  }
  v1::MatchColumnsResponse response;
  response.mutable_observed()->Add(choice->observed.begin(), choice->observed.end());
  response.mutable_text()->Add(choice->text.begin(), choice->text.end());
  return response;
}

}  // namespace viterbi::convert
