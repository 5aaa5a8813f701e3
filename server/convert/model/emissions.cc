#include "server/convert/model/emissions.h"

#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "server/convert/arrays.h"
#include "server/convert/model/family.h"
#include "server/convert/status.h"
#include "server/engine/emissions/composed.h"

namespace viterbi::convert {
namespace {

using EmitterOrError = absl::StatusOr<std::unique_ptr<const engine::Emitter>>;

constexpr int32_t kNoPart = -1;

// Of a Model or a Part.
const auto& FamiliesOf(const Message& holder) {
  return *holder.GetDescriptor()->FindOneofByName("emission");
}
const Field* FamilyIn(const Message& holder) {
  return holder.GetReflection()->GetOneofFieldDescriptor(holder, &FamiliesOf(holder));
}

void DescribeColumns(CompiledModel::Part columns, CompiledModel& compiled) {
  compiled.column_kind = columns.column_kind;
  compiled.vocabulary = std::move(columns.vocabulary);
}

// Sets the axis P.
absl::StatusOr<std::vector<int32_t>> ReadEmits(const v1::Array& array, ParameterReader& reader) {
  VITERBI_ASSIGN_OR_RETURN(const Parameter emits,
                           reader.Read("emits", array, "K", ParameterRange::kFinite));
  // The engine pads its copy.
  VITERBI_RETURN_IF_ERROR(reader.scratch().Grow(3 * emits.values.size() * sizeof(int32_t)));
  const int32_t limit = reader.limits().max_states;
  std::vector<int32_t> rows(emits.values.size());
  for (size_t state = 0; state < rows.size(); ++state) {
    const double row = emits.values[state];
    if (row < 0 || row >= limit || row != std::floor(row)) {
      return BadModel(absl::StrFormat(
          "emits[%d] is %s; it must be an emission row's index, from 0 and below %d (--max-states)",
          state, NumberText(row), limit));
    }
    rows[state] = static_cast<int32_t>(row);
  }
  reader.SetAxis('P', std::ranges::max(rows) + 1, "emits");
  return rows;
}

// The columns of a part's features, which become that part's.
absl::StatusOr<std::vector<int32_t>> ClaimColumns(const v1::Part& part, int32_t index,
                                                  CompiledModel& compiled) {
  if (part.features().empty()) {
    return BadModel(absl::StrFormat("parts[%d].features is required", index));
  }
  std::vector<int32_t> columns;
  for (const std::string& feature : part.features()) {
    const auto refuse = [&](const std::string& cause) {
      return BadModel(absl::StrFormat("parts[%d].features[%d] is %s, which is %s", index,
                                      columns.size(), Quoted(feature), cause));
    };
    const int32_t column = compiled.features.Find(feature);
    if (column == NameTable::kAbsent) return refuse("not one of the model's features");
    const int32_t earlier = std::exchange(compiled.part_of_column[column], index);
    if (earlier != kNoPart) return refuse(absl::StrFormat("in parts[%d] too", earlier));
    columns.push_back(column);
  }
  return columns;
}

absl::StatusOr<engine::EmitterPart> CompilePart(const v1::Part& part, int32_t index,
                                                ParameterReader& reader, CompiledModel& compiled) {
  const std::string place = absl::StrCat("parts[", index, "]");
  VITERBI_ASSIGN_OR_RETURN(std::vector<int32_t> columns, ClaimColumns(part, index, compiled));
  const Field* field = FamilyIn(part);
  if (field == nullptr) {
    return BadModel(place + " needs an emission field: one of " +
                    absl::StrJoin(NamesOf(FamiliesOf(part)), ", "));
  }
  const std::string features = place + ".features";
  reader.SetAxis('D', part.features_size(), features);
  VITERBI_ASSIGN_OR_RETURN(CompiledFamily family, CompileFamily(part, *field, place + ".", reader));
  VITERBI_RETURN_IF_ERROR(CheckCount(features.c_str(), part.features(), family.emitter->columns(),
                                     "column of its family"));
  compiled.parts.push_back(std::move(family.columns));
  return engine::EmitterPart{std::move(family.emitter), std::move(columns)};
}

EmitterOrError CompileParts(const v1::Model& model, ParameterReader& reader,
                            CompiledModel& compiled) {
  if (const Field* field = FamilyIn(model)) {
    return BadModel(absl::StrCat(field->name(), " and parts are given; keep only one"));
  }
  if (model.features().empty()) return BadModel("features is required with parts");
  compiled.emission = "parts";
  compiled.part_of_column.assign(model.features_size(), kNoPart);
  std::vector<engine::EmitterPart> parts;
  for (int32_t index = 0; index < model.parts_size(); ++index) {
    VITERBI_ASSIGN_OR_RETURN(parts.emplace_back(),
                             CompilePart(model.parts(index), index, reader, compiled));
  }
  for (int column = 0; column < model.features_size(); ++column) {
    if (compiled.part_of_column[column] != kNoPart) continue;
    return BadModel(absl::StrFormat("features[%d] is %s, which is in none of the parts", column,
                                    Quoted(model.features(column))));
  }
  // One part takes the same input as its family alone, such as tokens.
  if (parts.size() == 1) {
    DescribeColumns(std::move(compiled.parts[0]), compiled);
    compiled.parts.clear();
    compiled.part_of_column.clear();
  }
  return engine::MakeProduct(std::move(parts));
}

EmitterOrError CompileWhole(const v1::Model& model, ParameterReader& reader,
                            CompiledModel& compiled) {
  const Field* field = FamilyIn(model);
  if (field == nullptr) {
    return BadModel("an emission field is required: one of " +
                    absl::StrJoin(NamesOf(FamiliesOf(model)), ", ") + "; or parts");
  }
  compiled.emission = field->name();
  VITERBI_ASSIGN_OR_RETURN(CompiledFamily family, CompileFamily(model, *field, "", reader));
  VITERBI_RETURN_IF_ERROR(CheckCount("features", model.features(), family.emitter->columns(),
                                     "column of an observation"));
  DescribeColumns(std::move(family.columns), compiled);
  return std::move(family.emitter);
}

}  // namespace

EmitterOrError CompileEmission(const v1::Model& model, ParameterReader& reader,
                               CompiledModel& compiled) {
  compiled.tied = model.has_emits();
  std::vector<int32_t> row_of_state;
  if (compiled.tied) {
    VITERBI_ASSIGN_OR_RETURN(row_of_state, ReadEmits(model.emits(), reader));
  }
  VITERBI_ASSIGN_OR_RETURN(
      auto rows, (model.parts().empty() ? CompileWhole : CompileParts)(model, reader, compiled));
  compiled.column_count = rows->columns();
  if (!compiled.tied) return rows;
  return engine::MakeTied(std::move(rows), std::move(row_of_state));
}

}  // namespace viterbi::convert
