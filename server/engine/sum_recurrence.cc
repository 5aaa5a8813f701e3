#include "server/engine/sum_recurrence.h"

#include <algorithm>

#include "server/engine/rows.h"

namespace viterbi::engine {

Task SumRecurrence::Prepare(Pace& pace) {
  if (!step_.built())
    co_await step_.Build(model_.transitions(), SumStep::Direction::kForward, pace);
}

absl::Status SumRecurrence::Advance(Run& run) {
  const double step_nanos = step_.nanos() + model_.emitter().step_nanos();
  run.steps = std::min(run.steps, Pace::PerSlice(step_nanos));
  VITERBI_RETURN_IF_ERROR(scorer_.ScoreRows(run.first_step, run.steps));
  run.nanos = run.steps * step_nanos;
  const int stride = model_.stride();
  const double* previous = run.row;
  for (int64_t i = 0; i < run.steps; ++i) {
    double* row = reinterpret_cast<double*>(run.records) + 2 * i * stride;
    const double* scores = scorer_.scores() + i * stride;
    std::copy_n(scores, stride, row + stride);
    if (run.first_step + i == 0) {
      std::copy_n(model_.log_initial(), stride, row);
    } else {
      step_.Apply(previous, row);
    }
    if (!AddScoresToRow(scores, stride, row, *run.total)) return scorer_.NoPath(run.first_step + i);
    previous = row;
  }
  std::copy_n(previous, stride, run.row);
  return absl::OkStatus();
}

}  // namespace viterbi::engine
