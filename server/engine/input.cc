#include "server/engine/input.h"

#include <algorithm>

#include "server/engine/load.h"

namespace viterbi::engine {

void Input::Reset(int64_t step) {
  constraints_.Clear();
  chunk_.steps = 0;
  kept_.clear();
  chunk_first_ = kept_first_ = step;
}

Task Input::Release(int64_t keep_from, Pace& pace) {
  constraints_.DropBefore(keep_from);
  // Old steps go once they are half of what is kept, so that moving the rest is paid for.
  const size_t unneeded = (std::min(keep_from, chunk_first_) - kept_first_) * columns_;
  if (2 * unneeded >= kept_.size()) {
    kept_.erase(kept_.begin(), kept_.begin() + unneeded);
    kept_first_ = keep_from;
  }
  const int64_t first = std::max(keep_from, chunk_first_);
  co_await kept_reservation_.Reserve(kept_, kept_.size() + (end() - first) * columns_);
  co_await InSlices(pace, end() - first, columns_, [this, first](int64_t done, int64_t steps) {
    kept_.resize(kept_.size() + steps * columns_);
    LoadRows(Read(first + done, steps), columns_, &kept_.end()[-steps * columns_]);
  });
  chunk_first_ = end();
  chunk_ = {};
}

ObservationView Input::Read(int64_t step, int64_t steps) const {
  if (step >= chunk_first_) return chunk_.Slice(step - chunk_first_, std::min(steps, end() - step));
  return {.data = &kept_[(step - kept_first_) * columns_],
          .steps = std::min(steps, chunk_first_ - step),
          .columns = columns_};
}

}  // namespace viterbi::engine
