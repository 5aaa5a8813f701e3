#include "server/engine/input/input.h"

#include <algorithm>

#include "server/engine/input/to_doubles.h"

namespace viterbi::engine {
namespace {

void Append(const ObservationView& view, int columns, std::vector<double>& kept) {
  if (columns == 0) return;
  kept.resize(kept.size() + view.steps * columns);
  LoadRows(view, columns, &kept.end()[-view.steps * columns]);
}

}  // namespace

void Input::Reset(int64_t step) {
  constraints_.Clear();
  chunk_.steps = 0;
  kept_.items.clear();
  kept_step_data_.items.clear();
  chunk_first_ = kept_first_ = step;
}

Sliced Input::Release(int64_t keep_from, Pace& pace) {
  constraints_.DropBefore(keep_from);
  // Old steps go once they are half of what is kept, so that moving the rest is paid for.
  const int64_t unneeded = std::min(keep_from, chunk_first_) - kept_first_;
  if (2 * unneeded >= chunk_first_ - kept_first_) {
    std::vector<double>& values = kept_.items;
    std::vector<double>& step_data = kept_step_data_.items;
    values.erase(values.begin(), values.begin() + unneeded * columns_);
    step_data.erase(step_data.begin(), step_data.begin() + unneeded * step_columns_);
    kept_first_ = keep_from;
  }
  const int64_t first = std::max(keep_from, chunk_first_);
  co_await kept_.MakeRoom((end() - first) * columns_);
  co_await kept_step_data_.MakeRoom((end() - first) * step_columns_);
  co_await InSlices(pace, end() - first, columns_ + step_columns_,
                    [&](int64_t done, int64_t steps) {
                      const ObservationView view = Read(first + done, steps);
                      Append(view, columns_, kept_.items);
                      Append(view.StepDataView(), step_columns_, kept_step_data_.items);
                    });
  chunk_first_ = end();
  chunk_ = {};
}

ObservationView Input::Read(int64_t step, int64_t steps) const {
  if (step >= chunk_first_) return chunk_.Slice(step - chunk_first_, std::min(steps, end() - step));
  return {.data = &kept_.items[(step - kept_first_) * columns_],
          .steps = std::min(steps, chunk_first_ - step),
          .columns = columns_,
          .step_data = {.data = kept_step_data_.items.data() + (step - kept_first_) * step_columns_,
                        .columns = step_columns_}};
}

}  // namespace viterbi::engine
