#include "server/engine/best_path/max_recurrence.h"

#include <algorithm>

#include "server/engine/numeric/weight_rows.h"

namespace viterbi::engine {

MaxRecurrence::MaxRecurrence(const Model& model, const Input& input, Record record,
                             MemoryMeter* meter)
    : model_(model),
      input_(input),
      record_(record),
      record_bytes_(model.transitions().traits().record_bytes(record)),
      scratch_bytes_(model.transitions().traits().scratch_bytes),
      step_nanos_(model.step_nanos()),
      scorer_(model, input, meter),
      scratch_(meter),
      lane_split_(model, record, scorer_, meter) {}

absl::Status MaxRecurrence::Advance(Run& run) {
  if (run.steps >= LaneSplit::kMinSteps && model_.transitions().traits().has_lanes &&
      !run.leaders) {
    if (run.begins) run.steps = 1;
    if (TryLaneSplit(run)) return absl::OkStatus();
  }
  VITERBI_RETURN_IF_ERROR(scratch_.Fit(scratch_bytes_));
  VITERBI_RETURN_IF_ERROR(scorer_.ScoreRows(run.first_step, run.begins, run.steps));
  run.nanos += run.steps * step_nanos_;
  lane_split_backoff_.Waited(run.steps);

  // No move leads into the first step of a path, and its record is never read.
  const int stride = model_.stride();
  int done = 0;
  if (run.begins) {
    std::copy_n(model_.log_initial(), stride, run.row);
    if (!AddScoresToRow(scorer_.scores(), stride, run.row, *run.total)) {
      return scorer_.NoPath(run.first_step);
    }
    if (run.leaders) *run.leaders = LeaderOfRow(run.row);
    done = 1;
  }
  if (done == run.steps) return absl::OkStatus();
  const Progress progress = model_.transitions().Advance(
      {scorer_.scores() + done * stride, scorer_.step_data() + done * model_.step_columns(),
       static_cast<int>(run.steps) - done, run.row, run.total, record_,
       run.records + done * record_bytes_, scratch_.data(), &kernel_backoff_,
       run.leaders ? run.leaders + done : nullptr});
  run.steps = done + progress.steps;
  run.comeback = progress.outcome == RowOutcome::kComeback;
  if (progress.outcome == RowOutcome::kDead) return scorer_.NoPath(run.first_step + run.steps);
  return absl::OkStatus();
}

bool MaxRecurrence::TryLaneSplit(Run& run) {
  if (!lane_split_backoff_.ready()) return false;
  const int64_t free_steps = input_.constraints().NextConstrained(run.first_step) - run.first_step;
  const int64_t steps = std::min({run.steps, free_steps, lane_split_.max_steps()});
  if (steps < LaneSplit::kMinSteps) return false;
  const ObservationView view = input_.Read(run.first_step, steps);
  if (view.steps < LaneSplit::kMinSteps) return false;
  const int64_t asked = run.steps;
  lane_split_backoff_.Report(lane_split_.Advance(view, run), view.steps);
  if (run.steps > 0) return true;
  run.steps = asked;
  return false;
}

}  // namespace viterbi::engine
