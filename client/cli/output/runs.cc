#include "client/cli/output/runs.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace viterbi::cli {

RunFinder::RunFinder(const WriterSetup& setup, bool split_at_gaps,
                     std::function<void(const Run&)> emit)
    : label_of_(setup.names.label_of),
      carried_columns_(setup.layout.carried.size()),
      has_coordinates_(setup.layout.has_coordinates),
      split_at_gaps_(split_at_gaps),
      emit_(std::move(emit)) {}

void RunFinder::Add(const Stretch& stretch) {
  RangeCursor gaps(split_at_gaps_ ? stretch.missing : std::span<const StepRange>());
  const std::span<const int32_t> states = stretch.states;
  for (size_t start = 0; start < states.size();) {
    const int64_t step = stretch.first_step + start;
    const int32_t label = label_of_[states[start]];
    const bool missing = gaps.Contains(step);
    const size_t limit =
        has_coordinates_ ? start + 1
                         : std::min(gaps.NextChange(step), stretch.end_step()) - stretch.first_step;
    const size_t end = std::find_if(states.begin() + start, states.begin() + limit,
                                    [&](int32_t state) { return label_of_[state] != label; }) -
                       states.begin();
    const auto cells = stretch.carried.subspan(start * carried_columns_, carried_columns_);
    const bool apart = has_coordinates_ && !run_.carried.empty() &&
                       cells.end()[-2] != run_.carried.back() &&
                       std::stoll(cells.end()[-2]) > run_.end();
    if (label != run_.label || missing != run_.missing || apart) Close();
    if (run_.first_step == run_.end_step)
      run_ = {step, step, label, missing, 0, {cells.begin(), cells.end()}};
    if (has_coordinates_) run_.carried.back() = cells.back();
    run_.end_step = stretch.first_step + end;
    if (!stretch.confidence.empty()) {
      run_.confidence_sum +=
          std::reduce(stretch.confidence.begin() + start, stretch.confidence.begin() + end);
    }
    start = end;
  }
  if (stretch.log_probability) Close();
}

void RunFinder::Close() {
  if (run_.end_step > run_.first_step) emit_(run_);
  Reset();
}

}  // namespace viterbi::cli
