#include "server/convert/request/step_data.h"

#include <vector>

#include "absl/strings/str_format.h"
#include "server/convert/arrays.h"
#include "server/convert/request/observed_values.h"

namespace viterbi::convert {

absl::Status AttachStepData(const CompiledModel& model, const v1::Observations& observations,
                            engine::ObservationView& view) {
  const int32_t columns = model.engine->step_columns();
  if (columns == 0) {
    if (!observations.has_transitions()) return absl::OkStatus();
    return BadObservations(
        "observations.transitions are given, but the model has transitions of its own; leave them "
        "out, or register a model with given_transitions");
  }
  const absl::StatusOr<ArrayView> array =
      ViewOf(observations.transitions(), "observations.transitions");
  if (!array.ok()) return BadObservations(std::string(array.status().message()));
  if (view.steps == 0 && array->size == 0) return absl::OkStatus();
  const std::vector<int64_t> shape = {view.steps, model.state_count, model.state_count};
  if (array->Axes() != shape) {
    return BadObservations(absl::StrFormat(
        "the model has given_transitions, so observations.transitions must have shape %s (steps × "
        "from-state × to-state), with a table for the first step too; %s",
        ShapeText(shape),
        observations.has_transitions() ? "it has shape " + ShapeText(array->Axes())
                                       : "it is missing"));
  }
  view.step_data = {array->data, array->type, array->largest_is_nan, columns};
  return absl::OkStatus();
}

}  // namespace viterbi::convert
