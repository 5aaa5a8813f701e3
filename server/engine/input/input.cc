#include "server/engine/input/input.h"

#include <algorithm>

#include "server/engine/input/to_doubles.h"

namespace viterbi::engine {

void Input::Reset(int64_t step) {
  constraints_.Clear();
  chunk_.steps = 0;
  kept_.items.clear();
  chunk_first_ = kept_first_ = step;
}

Sliced Input::Release(int64_t keep_from, Pace& pace) {
  constraints_.DropBefore(keep_from);
  std::vector<double>& kept = kept_.items;
  // Old steps go once they are half of what is kept, so that moving the rest is paid for.
  const size_t unneeded = (std::min(keep_from, chunk_first_) - kept_first_) * columns_;
  if (2 * unneeded >= kept.size()) {
    kept.erase(kept.begin(), kept.begin() + unneeded);
    kept_first_ = keep_from;
  }
  const int64_t first = std::max(keep_from, chunk_first_);
  co_await kept_.MakeRoom((end() - first) * columns_);
  co_await InSlices(pace, end() - first, columns_, [&](int64_t done, int64_t steps) {
    kept.resize(kept.size() + steps * columns_);
    LoadRows(Read(first + done, steps), columns_, &kept.end()[-steps * columns_]);
  });
  chunk_first_ = end();
  chunk_ = {};
}

ObservationView Input::Read(int64_t step, int64_t steps) const {
  if (step >= chunk_first_) return chunk_.Slice(step - chunk_first_, std::min(steps, end() - step));
  return {.data = &kept_.items[(step - kept_first_) * columns_],
          .steps = std::min(steps, chunk_first_ - step),
          .columns = columns_};
}

}  // namespace viterbi::engine
