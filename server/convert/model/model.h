#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/name_table.h"
#include "common/reading/vocabulary.h"
#include "server/base/memory.h"
#include "server/engine/model.h"
#include "server/engine/numeric/types.h"
#include "viterbi/v1/model_service.pb.h"

namespace viterbi::convert {

using reading::Vocabulary;

// A checked model: the engine's form, and the names that requests and replies use. Immutable once
// compiled, so any number of threads may share it.
struct CompiledModel {
  // Counts all of this against the meter, so keep the whole for as long as `engine` is in use.
  Reservation memory;
  std::shared_ptr<const engine::Model> engine;
  int32_t state_count = 0;
  // The numbers in one observation.
  int32_t column_count = 0;
  v1::ColumnGroup::Kind column_kind = v1::ColumnGroup::KIND_NUMBER;
  // The emission field's name.
  std::string emission;

  // Each is empty if the model gives none.
  NameTable states;
  NameTable features;
  // The distinct labels, each state's index among them, and each one's states.
  NameTable labels;
  std::vector<int32_t> label_of_state;
  std::vector<std::vector<engine::StateId>> states_of_label;
  reading::Numbering state_numbering;
  reading::Numbering label_numbering;
  Vocabulary vocabulary;
  // Whether the model has `emits`, so that its emission rows are not its states.
  bool tied = false;
  // Empty unless the model has several parts. They then describe its columns, in place of
  // `column_kind` and `vocabulary`.
  struct Part {
    v1::ColumnGroup::Kind column_kind;
    Vocabulary vocabulary;
  };
  std::vector<Part> parts;
  std::vector<int32_t> part_of_column;
  // Empty if the column holds numbers.
  const Vocabulary& SymbolsOf(int32_t column) const {
    return parts.empty() ? vocabulary : parts[part_of_column[column]].vocabulary;
  }
  // The longest text that a path can hold for one state, as a name or as a label.
  size_t longest_name_bytes = 0;
};

struct ModelLimits {
  // --max-states.
  int32_t max_states = 4'000'000;
  // Pays for what a model builds when probabilities are first asked of it, and must outlive it.
  MemoryMeter* sums_meter = nullptr;
};

// Checks every rule and compiles. Asks `meter`, which may be null and must outlive the result,
// before anything large is allocated. INVALID_ARGUMENT (BAD_MODEL) names the field, index and
// value; RESOURCE_EXHAUSTED is TOO_MANY_STATES or the meter's refusal.
absl::StatusOr<CompiledModel> Compile(const v1::Model& model, const ModelLimits& limits = {},
                                      MemoryMeter* meter = nullptr);

}  // namespace viterbi::convert
