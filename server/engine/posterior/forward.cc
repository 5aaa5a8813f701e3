#include "server/engine/posterior/forward.h"

#include <algorithm>
#include <cstring>

#include "server/engine/numeric/weight_rows.h"

namespace viterbi::engine {

Forward::Forward(const Model& model, const Input& input, const Options& options, Pace& pace,
                 MemoryMeter* meter)
    : model_(model),
      options_(options),
      padded_step_columns_(model.step_columns() > 0 ? model.step_columns() + kGroup : 0),
      pace_(pace),
      scorer_(model, input, meter),
      scratch_(meter),
      trellis_(*this, model.stride(),
               {.may_evict = options.keeps_records, .frugal = options.frugal}, pace, meter),
      filtered_(meter) {}

absl::Status Forward::Advance(Run& run) {
  const double step_nanos = sum_->nanos + model_.emitter().step_nanos();
  run.steps = std::min(run.steps, Pace::PerSlice(step_nanos));
  VITERBI_RETURN_IF_ERROR(scorer_.ScoreRows(run.first_step, run.begins, run.steps));
  run.nanos = run.steps * step_nanos;
  const int states = model_.states();
  const int stride = model_.stride();
  const int step_columns = model_.step_columns();
  const size_t record_doubles = record_bytes() / sizeof(double);
  double* predicted = scratch_.data();
  const double* previous = run.row;
  for (int64_t i = 0; i < run.steps; ++i) {
    double* row = reinterpret_cast<double*>(run.records) + i * record_doubles;
    const double* scores = scorer_.scores() + i * stride;
    const double* step_data = scorer_.step_data() + i * step_columns;
    bool alive = true;
    if (run.begins && i == 0) {
      FillWithOnes(states, row);
      alive = MultiplyAndRescale(model_.log_initial(), states, row, predicted, *run.total);
    } else {
      run.total->Add(sum_->Apply(step_data, previous, predicted, predicted + stride));
    }
    if (!alive || !MultiplyAndRescale(scores, states, predicted, row, *run.total)) {
      return scorer_.NoPath(run.first_step + i);
    }
    if (options_.keeps_records) {
      // Copies of a fixed size are inlined.
      for (int k = 0; k < stride; k += kGroup)
        std::memcpy(row + stride + k, scores + k, kGroup * sizeof(double));
      if (step_columns > 0) std::copy_n(step_data, padded_step_columns_, row + 2 * stride);
    }
    previous = row;
  }
  std::copy_n(previous, stride, run.row);
  return absl::OkStatus();
}

Sliced Forward::Consume(int64_t end) {
  if (!sum_) co_await model_.transitions().PrepareSum(Direction::kForward, sum_);
  co_await scratch_.Fit(model_.stride() + sum_->scratch_doubles);
  // Few enough steps that their records stay in the cache, and that a stream holds little.
  const int64_t piece =
      std::max<int64_t>(1, (options_.keeps_records ? 64 << 10 : 12 << 10) / record_bytes());
  while (trellis_.end() < end) {
    const int64_t first = trellis_.end();
    const int64_t stop = std::min(end, first + piece);
    co_await trellis_.Extend(stop, options_.keeps_records ? end : stop);
    if (options_.gives_filtered) {
      co_await AppendFiltered(first);
      co_await pace_.Spend((trellis_.end() - first) * (20 + 2 * model_.states()));
    }
    if (!options_.keeps_records) trellis_.DropBefore(trellis_.end());
  }
}

absl::Status Forward::AppendFiltered(int64_t first) {
  const int states = model_.states();
  const Trellis::Segment& segment = trellis_.segment(trellis_.segment_count() - 1);
  VITERBI_RETURN_IF_ERROR(filtered_.MakeRoom((segment.end() - first) * states));
  for (int64_t step = first; step < segment.end(); ++step) {
    Normalize(RecordOf(segment, step).row, nullptr, states, scratch_.data());
    filtered_.items.insert(filtered_.items.end(), scratch_.data(), scratch_.data() + states);
  }
  return absl::OkStatus();
}

}  // namespace viterbi::engine
