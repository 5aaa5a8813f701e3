#include "server/engine/input/scorer.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace viterbi::engine {
namespace {

// A block's values and scores together stay well inside the L1 cache.
constexpr int kBlockDoubles = 1024;

bool Contains(const Domain& domain, double value) {
  if (std::isnan(value)) return domain.may_be_missing;
  return value >= domain.lowest && value <= domain.highest &&
         (!domain.whole_numbers || value == std::floor(value));
}

// With every digit, so that 2.0000001 is not refused as "2".
std::string Spell(double value) {
  if (std::isnan(value)) return "NaN";
  char text[32];
  return {text, std::to_chars(text, text + sizeof(text), value).ptr};
}

}  // namespace

Scorer::Scorer(const Model& model, const Input& input, MemoryMeter* meter)
    : emitter_(model.emitter()),
      transitions_(model.transitions()),
      input_(input),
      stride_(model.stride()),
      // A few steps at least, so that a large emitter's parameters are read once for several.
      block_steps_(std::min<int64_t>(
          std::max(4, kBlockDoubles / (stride_ + model.columns() + model.step_columns())),
          Pace::PerSlice(model.step_nanos()))),
      lane_block_steps_(std::clamp(kMaxLaneBlockScores / (model.states() + model.columns()),
                                   kLaneRunSteps, kMaxLaneBlockSteps) /
                        kLaneRunSteps * kLaneRunSteps),
      values_(meter),
      scratch_(meter),
      scores_(meter),
      step_data_(meter) {}

absl::Status Scorer::ScoreRows(int64_t step, bool begins, int64_t& steps) {
  VITERBI_RETURN_IF_ERROR(Emit(step, steps));
  if (transitions_.traits().step_columns > 0) {
    VITERBI_RETURN_IF_ERROR(LoadStepData(step, begins, steps));
  }
  if (input_.constraints().end() > step) {
    input_.constraints().Apply({step, step + steps}, stride_, scores_.data());
  }
  return absl::OkStatus();
}

absl::Status Scorer::Emit(int64_t step, int64_t& steps) {
  const ObservationView view = input_.Read(step, std::min<int64_t>(steps, block_steps_));
  steps = view.steps;
  const size_t count = steps * emitter_.columns();
  VITERBI_RETURN_IF_ERROR(values_.Fit(count + kGroup));
  LoadRows(view, emitter_.columns(), values_.data());
  std::fill_n(&values_[count], kGroup, 0);
  const Screening screening = Screen(values_.data(), count, emitter_.domains());
  if (screening.any_outside) {
    VITERBI_RETURN_IF_ERROR(FindBadValue(step, view, steps));
    std::fill_n(&values_[steps * emitter_.columns()], kGroup, 0);
  }
  saw_missing_ |= screening.any_missing;
  VITERBI_RETURN_IF_ERROR(scratch_.Fit(emitter_.scratch_doubles(steps, screening.any_missing)));
  VITERBI_RETURN_IF_ERROR(scores_.Fit(steps * stride_));
  emitter_.ScoreRows({values_.data(), static_cast<int>(steps), screening.any_missing,
                      scratch_.data(), scores_.data()});
  return absl::OkStatus();
}

absl::Status Scorer::LoadStepData(int64_t step, bool begins, int64_t& steps) {
  const Domain& domain = transitions_.traits().step_domain;
  const int columns = transitions_.traits().step_columns;
  const size_t count = steps * columns, unused = begins ? columns : 0;
  VITERBI_RETURN_IF_ERROR(step_data_.Fit(count + kGroup));
  double* const values = step_data_.data();
  LoadRows(input_.Read(step, steps).StepDataView(), columns, values);
  std::fill_n(values + count, kGroup, 0);
  if (!Screen(values + unused, count - unused, {&domain, 1}).any_outside) return absl::OkStatus();

  const double* bad = std::find_if_not(values + unused, values + count,
                                       [&](double value) { return Contains(domain, value); });
  steps = (bad - values) / columns;
  if (steps > 0) return absl::OkStatus();
  const int states = transitions_.states();
  return WithReason(
      absl::InvalidArgumentError(absl::StrFormat(
          "the transition into step %d, from state %d to %d, is %s; it must be %s", step,
          (bad - values) / states, (bad - values) % states, Spell(*bad), domain.description)),
      "BAD_OBSERVATION", step);
}

absl::Status Scorer::FindBadValue(int64_t step, const ObservationView& view, int64_t& steps) const {
  const int columns = emitter_.columns();
  for (steps = 0; steps < view.steps; ++steps) {
    for (int column = 0; column < columns; ++column) {
      const double value = values_[steps * columns + column];
      const Domain& domain = emitter_.domain(column);
      if (Contains(domain, value)) continue;
      if (steps > 0) return absl::OkStatus();
      // The column is named as the caller sent it.
      const int given = view.column_map.empty() ? column : view.column_map[column];
      return WithReason(absl::InvalidArgumentError(absl::StrFormat(
                            "the observation at step %d, column %d is %s; it must be %s", step,
                            given < 0 ? column : given, Spell(value), domain.description)),
                        "BAD_OBSERVATION", step);
    }
  }
  return absl::OkStatus();
}

bool Scorer::ScoreLanes(const ObservationView& view, const LaneStarts& starts) {
  const int steps = view.steps;
  const size_t count = static_cast<size_t>(steps) * kGroup * emitter_.columns();
  if (!values_.Fit(count + kGroup).ok()) return false;
  const Screening screening =
      LoadLanes(view, starts, emitter_.columns(), emitter_.domains(), values_.data());
  if (screening.any_outside ||
      !scratch_.Fit(emitter_.scratch_doubles(steps * kGroup, screening.any_missing)).ok() ||
      !scores_.Fit(steps * kGroup * emitter_.states()).ok()) {
    return false;
  }
  saw_missing_ |= screening.any_missing;
  emitter_.ScoreGroups(
      {values_.data(), steps, screening.any_missing, scratch_.data(), scores_.data()});
  return true;
}

absl::Status Scorer::FindMissing(StepRange steps, MeteredVector<StepRange>& ranges) {
  const int columns = emitter_.columns();
  for (int64_t step = steps.first; step < steps.end;) {
    const ObservationView view =
        input_.Read(step, std::min<int64_t>(steps.end - step, block_steps_));
    VITERBI_RETURN_IF_ERROR(values_.Fit(view.steps * columns));
    LoadRows(view, columns, values_.data());
    for (int64_t i = 0; i < view.steps; ++i, ++step) {
      if (!emitter_.IsMissing(&values_[i * columns])) continue;
      VITERBI_RETURN_IF_ERROR(ranges.MakeRoom(1));
      AppendRange({step, step + 1}, ranges.items);
    }
  }
  return absl::OkStatus();
}

bool Scorer::Overflows(int64_t step) {
  int64_t steps = 1;
  return Emit(step, steps).ok() && emitter_.EveryStateCanEmit(values_.data()) &&
         std::count(scores(), scores() + emitter_.states(), kImpossible) > 0;
}

absl::Status Scorer::NoPath(int64_t step) {
  if (Overflows(step)) {
    return WithReason(absl::InvalidArgumentError(absl::StrFormat(
                          "the observation at step %d is so far from the model that its log "
                          "density is below -1.8e308, which float64 cannot hold; check its units",
                          step)),
                      "BAD_OBSERVATION", step);
  }
  const Constraints& constraints = input_.constraints();
  std::string message = absl::StrFormat(
      "no path is possible at step %d: no state that can be reached there can emit its observation",
      step);
  if (constraints.NextConstrained(step) == step) {
    absl::StrAppend(&message, " and meet the constraints on that step");
  } else if (constraints.first() < step) {
    absl::StrAppend(&message, ", given the constraints");
  }
  return WithReason(absl::FailedPreconditionError(message), "NO_PATH", step);
}

}  // namespace viterbi::engine
