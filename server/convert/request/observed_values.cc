#include "server/convert/request/observed_values.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/reading/columns.h"
#include "server/convert/arrays.h"
#include "server/convert/status.h"

namespace viterbi::convert {
namespace {

using engine::ObservationView;

absl::Status WrongColumns(const CompiledModel& model, const v1::Observations& observations,
                          const ArrayView& array, int64_t columns) {
  std::string why = absl::StrFormat("the model's observations have %d", columns);
  if (!observations.features().empty()) {
    why = absl::StrFormat("observations.features names %d", columns);
  } else if (!observations.missing_features().empty()) {
    why = absl::StrFormat("%d of the model's features are not missing", columns);
  } else if (model.column_kind == v1::ColumnGroup::KIND_SCORE) {
    why += model.tied ? ", a score per emission row" : ", a score per state";
  } else if (model.vocabulary.count() > 0) {
    why += ", a symbol's index";
  }
  return BadObservations(absl::StrFormat(
      "observations.values has shape %s, but must have shape T×%d (steps × columns): %s",
      ShapeText(array.Axes()), columns, why));
}

// Sets the number of columns that the input must have, and their map unless they are in order.
absl::Status MapColumns(const CompiledModel& model, const v1::Observations& observations,
                        std::vector<int32_t>& column_map, ObservationView& view,
                        MemoryMeter* meter) {
  if (model.features.empty()) {
    return BadObservations(
        "the input names its features, but the model has none to match them to; add \"features\" "
        "to the model, or send unnamed columns in the model's order");
  }
  const std::span<const std::string> features = model.features.names();
  Reservation scratch(meter);
  VITERBI_RETURN_IF_ERROR(scratch.Grow(reading::MatchingBytes(features) +
                                       reading::MatchingBytes(observations.features()) +
                                       reading::MatchingBytes(observations.missing_features())));
  const std::vector lacking(observations.missing_features().begin(),
                            observations.missing_features().end());
  auto missing = reading::MatchNames(lacking, features);
  auto found = reading::MatchNames(
      features, std::vector(observations.features().begin(), observations.features().end()));
  if (!found.ok()) return BadObservations(absl::StrCat("features: ", found.status().message()));
  if (!missing.ok())
    return BadObservations(absl::StrCat("missing_features: ", missing.status().message()));

  std::vector<bool> is_missing(features.size());
  for (size_t i = 0; i < lacking.size(); ++i) {
    const int32_t feature = (*missing)[i];
    if (feature == reading::kNoColumn) {
      return BadObservations(absl::StrFormat(
          "missing_features has %s, which is not a feature of the model", Quoted(lacking[i])));
    }
    if (const int32_t column = (*found)[feature]; column != reading::kNoColumn) {
      return BadObservations(
          absl::StrFormat("features[%d] is %s, which is also in missing_features", column,
                          Quoted(observations.features(column))));
    }
    is_missing[feature] = true;
  }

  static_assert(reading::kNoColumn == ObservationView::kAbsentColumn);
  column_map = *std::move(found);
  view.columns = observations.features_size();
  bool in_order = true;
  for (int32_t feature = 0; feature < model.column_count; ++feature) {
    if (column_map[feature] == reading::kNoColumn && !is_missing[feature]) {
      if (!observations.features().empty()) {
        return BadObservations(absl::StrFormat(
            "the input has no column for the model's feature %s; add it, or list it in "
            "missing_features",
            Quoted(model.features[feature])));
      }
      column_map[feature] = view.columns++;
    }
    in_order = in_order && column_map[feature] == feature;
  }
  if (!in_order || view.columns != model.column_count) view.column_map = column_map;
  return absl::OkStatus();
}

}  // namespace

absl::Status BadObservations(const std::string& message, std::optional<int64_t> step) {
  return WithReason(absl::InvalidArgumentError(message), "BAD_OBSERVATION", step);
}

std::optional<bool> AreNames(const reading::Numbering& numbering, v1::Integers integers) {
  return numbering.AreNames(integers == v1::INTEGERS_NAMES    ? reading::Integers::kNames
                            : integers == v1::INTEGERS_UNSAID ? reading::Integers::kUnsaid
                                                              : reading::Integers::kIndices);
}

absl::StatusOr<ObservationView> ViewOfValues(const CompiledModel& model,
                                             const v1::Observations& observations,
                                             std::vector<int32_t>& column_map, MemoryMeter* meter) {
  ObservationView view = {.columns = model.column_count};
  const absl::StatusOr<ArrayView> array = ViewOf(observations.values(), "observations.values");
  if (!array.ok()) return BadObservations(std::string(array.status().message()));
  const bool by_name = !observations.features().empty() || !observations.missing_features().empty();
  if (by_name) VITERBI_RETURN_IF_ERROR(MapColumns(model, observations, column_map, view, meter));

  const int64_t steps = array->shape.empty() ? array->size : array->shape[0];
  const int64_t columns = array->shape.size() < 2 ? 1 : array->shape[1];
  if (steps == 0 && array->shape.size() <= 2) return view;
  // With no columns, a request of a few bytes could claim any number of steps.
  if (columns == 0) {
    return BadObservations("observations.values has no columns; send NaN for a missing value");
  }
  if (array->shape.size() > 2 || columns != view.columns) {
    return WrongColumns(model, observations, *array, view.columns);
  }
  view.data = array->data;
  view.type = array->type;
  view.steps = steps;
  view.largest_is_missing = array->largest_is_nan;
  return view;
}

}  // namespace viterbi::convert
