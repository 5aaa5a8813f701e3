#include "server/engine/posterior/forward_backward.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "server/engine/numeric/weight_rows.h"

namespace viterbi::engine {

ForwardBackward::ForwardBackward(const Model& model, const Input& input,
                                 const SequenceOptions& options, Pace& pace, MemoryMeter* meter)
    : model_(model),
      input_(input),
      options_(options),
      pace_(pace),
      forward_(model, input, {options.filtered, looks_back()}, pace, meter),
      rows_(meter),
      sum_scratch_(meter) {
  for (Reservation& reservation : reservations_) reservation = Reservation(meter);
}

absl::Status ForwardBackward::Reserve(SequenceResult& result) {
  const size_t steps = input_.end();
  for (size_t index = 0; const Output& output : kOutputs) {
    Reservation& reservation = reservations_[index++];
    if (output.pass != Pass::kBackward || !(options_.*output.asked)) continue;
    (result.*output.numbers).clear();
    VITERBI_RETURN_IF_ERROR(
        reservation.Reserve(result.*output.numbers, steps * output.width(model_.states())));
  }
  forward_.filtered().Reclaim(result.filtered);
  if (options_.filtered) {
    VITERBI_RETURN_IF_ERROR(forward_.filtered().MakeRoom(steps * model_.states()));
  }
  return rows_.Fit(2 * model_.stride());
}

Sliced ForwardBackward::Run(SequenceResult& result) {
  if (input_.end() == 0) {
    if (gives_likelihood()) result.log_likelihood = 0;
    co_return;
  }
  co_await forward_.Restart();
  co_await forward_.Consume(input_.end());
  result.filtered = std::move(forward_.filtered().items);
  if (gives_likelihood()) {
    ExactSum total = forward_.trellis().total();
    MultiplyAndRescale(model_.log_final(), model_.states(), forward_.trellis().row(), rows_.data(),
                       total);
    double sum = 0;
    for (int state = 0; state < model_.states(); ++state) sum += std::max(rows_[state], 0.0);
    total.Add(std::log(sum));
    result.log_likelihood = total.value();
  }
  if (looks_back()) co_await RunBackward(result);
}

Sliced ForwardBackward::RunBackward(SequenceResult& result) {
  const int states = model_.states();
  const int stride = model_.stride();
  if (!backward_) co_await model_.transitions().PrepareSum(Direction::kBackward, backward_);
  co_await sum_scratch_.Fit(backward_->scratch_doubles);
  for (size_t index = 0; index < std::size(kOutputs); ++index) {
    const Output& output = kOutputs[index];
    if (output.pass != Pass::kBackward || !(options_.*output.asked)) continue;
    co_await GrowInSlices(result.*output.numbers, input_.end() * output.width(states),
                          reservations_[index], pace_);
  }

  // The weight of all that follows each state at the current step, up to a constant.
  double* following = rows_.data();
  double* scratch = rows_.data() + stride;
  ExactSum unwanted;
  FillWithOnes(states, scratch);
  MultiplyAndRescale(model_.log_final(), states, scratch, following, unwanted);
  Trellis& trellis = forward_.trellis();
  for (size_t index = trellis.segment_count(); index-- > 0;) {
    const Trellis::Segment& segment = trellis.segment(index);
    if (!trellis.RecordsOf(segment)) co_await trellis.Recompute(segment);
    for (int64_t step = segment.end() - 1; step >= segment.first; --step) {
      const Forward::StepRecord record = forward_.RecordOf(segment, step);
      Normalize(record.row, following, states, scratch);
      if (options_.confidence) result.confidence[step] = scratch[result.best.states[step]];
      if (options_.posteriors) std::copy_n(scratch, states, &result.posteriors[step * states]);
      if (step < trellis.first_move()) break;
      MultiplyAndRescale(record.scores, states, following, scratch, unwanted);
      backward_->Apply(record.step_data, scratch, following, sum_scratch_.data());
      co_await pace_.Spend(backward_->nanos + 2 * states);
    }
  }
}

}  // namespace viterbi::engine
