#include "server/convert/model/model.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "server/convert/arrays.h"
#include "server/convert/model/emissions.h"
#include "server/convert/model/fields.h"
#include "server/convert/model/parameters.h"
#include "server/convert/model/transitions.h"
#include "server/convert/status.h"
#include "server/engine/numeric/aligned.h"

namespace viterbi::convert {
namespace {

// A path repeats a name at every step, and at least one step must fit in a stream's reply.
constexpr size_t kMaxStateNameBytes = 4096;

// A model that a newer server stored would otherwise lose a field in silence.
absl::Status CheckNoUnknownFields(const Message& message, const std::string& path) {
  const auto& unknown = message.GetReflection()->GetUnknownFields(message);
  if (!unknown.empty()) {
    return BadModel(absl::StrFormat("%s has an unknown field, number %d; is the server older?",
                                    path, unknown.field(0).number()));
  }
  for (const Field* field : GivenFields(message)) {
    for (int index = 0; const Message* inner : MessagesIn(message, *field)) {
      std::string place = absl::StrCat(path, ".", field->name());
      if (field->is_repeated()) absl::StrAppend(&place, "[", index++, "]");
      VITERBI_RETURN_IF_ERROR(CheckNoUnknownFields(*inner, place));
    }
  }
  return absl::OkStatus();
}

size_t NameBytes(const v1::Model& model) {
  const auto symbol_bytes = [](const v1::Categorical& table) {
    return 2 * BytesOf(table.symbols()) + BytesOf(table.missing_symbols());
  };
  size_t bytes = BytesOf(model.states()) + 2 * BytesOf(model.labels()) + BytesOf(model.features()) +
                 symbol_bytes(model.categorical());
  for (const v1::Part& part : model.parts()) {
    // A vocabulary has a table of characters.
    bytes += sizeof(CompiledModel::Part) + 512 + symbol_bytes(part.categorical()) +
             part.features_size() * sizeof(int32_t);
  }
  return bytes;
}

absl::Status CheckStateNames(const char* field, const Names& names, CompiledModel& compiled) {
  VITERBI_RETURN_IF_ERROR(CheckCount(field, names, compiled.state_count, "state"));
  for (int i = 0; i < names.size(); ++i) {
    if (names[i].size() > kMaxStateNameBytes) {
      return BadModel(absl::StrFormat("%s[%d] has %d bytes, and the limit is %d", field, i,
                                      names[i].size(), kMaxStateNameBytes));
    }
    compiled.longest_name_bytes = std::max(compiled.longest_name_bytes, names[i].size());
  }
  return absl::OkStatus();
}

absl::Status ReadStateNames(const v1::Model& model, CompiledModel& compiled) {
  compiled.longest_name_bytes = std::to_string(compiled.state_count - 1).size();
  VITERBI_RETURN_IF_ERROR(CheckStateNames("states", model.states(), compiled));
  VITERBI_RETURN_IF_ERROR(CheckStateNames("labels", model.labels(), compiled));
  compiled.states = NameTable(model.states_size());
  VITERBI_RETURN_IF_ERROR(AddUnique("states", model.states(), compiled.states));

  for (int state = 0; state < model.states_size(); ++state)
    compiled.state_numbering.Add(model.states(state), state);

  compiled.labels = NameTable(model.labels_size());
  for (int state = 0; state < model.labels_size(); ++state) {
    const int32_t label = compiled.labels.Add(model.labels(state));
    compiled.label_numbering.Add(model.labels(state), state);
    compiled.label_of_state.push_back(label);
    compiled.states_of_label.resize(compiled.labels.size());
    compiled.states_of_label[label].push_back(state);
  }
  return absl::OkStatus();
}

absl::StatusOr<Parameter> ReadLogInitial(const v1::Model& model, ParameterReader& reader) {
  VITERBI_ASSIGN_OR_RETURN(
      Parameter weights,
      reader.ReadEither({"initial", model.has_initial()}, model.initial(),
                        {"log_initial", model.has_log_initial()}, model.log_initial(), "K"));
  VITERBI_RETURN_IF_ERROR(
      reader.CheckSums(weights, reader.length('K'), "it holds each state's chance of being first"));
  VITERBI_RETURN_IF_ERROR(reader.TakeLogs(weights));
  return weights;
}

absl::StatusOr<Parameter> ReadLogFinal(const v1::Model& model, ParameterReader& reader) {
  if (!model.has_final() && !model.has_log_final()) return Parameter();
  VITERBI_ASSIGN_OR_RETURN(
      Parameter weights,
      reader.ReadEither({"final", model.has_final()}, model.final(),
                        {"log_final", model.has_log_final()}, model.log_final(), "K"));
  VITERBI_RETURN_IF_ERROR(reader.TakeLogs(weights));
  return weights;
}

}  // namespace

absl::StatusOr<CompiledModel> Compile(const v1::Model& model, const ModelLimits& limits,
                                      MemoryMeter* meter) {
  VITERBI_RETURN_IF_ERROR(CheckNoUnknownFields(model, "model"));
  Reservation scratch(meter);
  ParameterReader reader(model, limits, scratch);
  VITERBI_ASSIGN_OR_RETURN(const Parameter log_initial, ReadLogInitial(model, reader));
  VITERBI_ASSIGN_OR_RETURN(const Parameter log_final, ReadLogFinal(model, reader));

  CompiledModel compiled;
  compiled.state_count = reader.length('K');
  compiled.memory = Reservation(meter);
  // The rest is the model's description, its place in the registry and the table of characters.
  const size_t own_bytes = NameBytes(model) + sizeof(CompiledModel) + 1024;
  const size_t end_weight_bytes = 2 * sizeof(double) * engine::Padded(compiled.state_count);
  VITERBI_RETURN_IF_ERROR(compiled.memory.Resize(own_bytes + end_weight_bytes));

  VITERBI_RETURN_IF_ERROR(ReadStateNames(model, compiled));
  VITERBI_ASSIGN_OR_RETURN(auto transitions, CompileTransitions(model, log_final.values, reader));
  compiled.features = NameTable(model.features_size());
  VITERBI_RETURN_IF_ERROR(AddUnique("features", model.features(), compiled.features));
  VITERBI_ASSIGN_OR_RETURN(auto emitter, CompileEmission(model, reader, compiled));

  compiled.engine = std::make_shared<const engine::Model>(
      log_initial.values, log_final.values, std::move(transitions), std::move(emitter));
  scratch.ShrinkTo(0);
  VITERBI_RETURN_IF_ERROR(compiled.memory.Resize(own_bytes + compiled.engine->bytes()));
  return compiled;
}

}  // namespace viterbi::convert
