#include "server/engine/posterior/sum_recurrence.h"

#include <algorithm>

#include "server/engine/numeric/weight_rows.h"

namespace viterbi::engine {

Sliced SumRecurrence::Prepare(Pace& pace) {
  co_await predicted_.Fit(model_.stride());
  if (!step_.built())
    co_await step_.Build(model_.transitions(), SumStep::Direction::kForward, pace);
}

absl::Status SumRecurrence::Advance(Run& run) {
  const double step_nanos = step_.nanos() + model_.emitter().step_nanos();
  run.steps = std::min(run.steps, Pace::PerSlice(step_nanos));
  VITERBI_RETURN_IF_ERROR(scorer_.ScoreRows(run.first_step, run.steps));
  run.nanos = run.steps * step_nanos;
  const int states = model_.states();
  const int stride = model_.stride();
  const double* previous = run.row;
  for (int64_t i = 0; i < run.steps; ++i) {
    double* row = reinterpret_cast<double*>(run.records) + 2 * i * stride;
    const double* scores = scorer_.scores() + i * stride;
    bool alive = true;
    if (run.begins && i == 0) {
      FillWithOnes(states, row);
      alive = MultiplyAndRescale(model_.log_initial(), states, row, predicted_.data(), *run.total);
    } else {
      step_.Apply(previous, predicted_.data());
      run.total->Add(step_.log_scale());
    }
    std::copy_n(scores, stride, row + stride);
    if (!alive || !MultiplyAndRescale(scores, states, predicted_.data(), row, *run.total))
      return scorer_.NoPath(run.first_step + i);
    previous = row;
  }
  std::copy_n(previous, stride, run.row);
  return absl::OkStatus();
}

}  // namespace viterbi::engine
