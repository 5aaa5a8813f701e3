#include "server/engine/best_path/lag_limiter.h"

#include <algorithm>

namespace viterbi::engine {
namespace {

// A shorter lag is decoded again in less time than it takes to show that there is no need.
constexpr int64_t kShortestDeferredLag = 8;
// A sum of scores this low may overflow, which rules out a state as an impossible one does.
constexpr double kLowestSafeScore = -1e280;

}  // namespace

LagLimiter::LagLimiter(const Model& model, const Input& input, PathSearch& search,
                       int64_t max_lag_steps, Pace& pace, MemoryMeter* meter)
    : model_(model),
      search_(search),
      max_lag_steps_(max_lag_steps),
      pace_(pace),
      guess_(meter),
      reach_(model.transitions(), meter),
      scorer_(model, input, meter) {}

Sliced LagLimiter::Consume(int64_t end) {
  while (end - search_.settled_end() > max_lag_steps_) {
    co_await search_.Consume(search_.settled_end() + max_lag_steps_ + 1);
    if (search_.unsettled_steps() > max_lag_steps_) co_await Settle();
    if (search_.unsettled_steps() > max_lag_steps_) co_await ForceOldest();
  }
  co_await search_.Consume(end);
  co_await Settle();
}

Sliced LagLimiter::Settle() {
  if (search_.needs_redo()) {
    bool apart = false;
    co_await ShowApart(apart);
    if (apart) co_return;
    co_await search_.Redo();
  }
  guess_.items.clear();
  co_await search_.Settle();
}

Sliced LagLimiter::ForceOldest() {
  StateId before = 0;
  if (guess_.items.empty()) co_await search_.Guess(guess_, before);
  co_await search_.Force(guess_.items.front());
  any_forced_ = true;
  guess_.items.erase(guess_.items.begin());
  // No path can outrun the others for more steps than there are states.
  if (max_lag_steps_ < kShortestDeferredLag || max_lag_steps_ >= model_.states()) {
    co_await search_.Redo();
  }
}

Sliced LagLimiter::ShowApart(bool& apart) {
  co_await reach_.Build(pace_);
  if (!reach_.usable()) co_return;
  co_await ScanScores();
  if (ruled_out_end_ > search_.settled_end()) co_return;
  StateId before = 0;
  co_await search_.Guess(guess_, before);
  if (before != search_.last_settled_state()) co_return;
  double nanos = 0;
  apart = reach_.LeadsFurther(before, guess_.items.front(), search_.unsettled_steps() - 1, nanos);
  co_await pace_.Spend(nanos);
}

Sliced LagLimiter::ScanScores() {
  scanned_end_ = std::max(scanned_end_, search_.settled_end());
  while (scanned_end_ < search_.end()) {
    int64_t steps = search_.end() - scanned_end_;
    co_await scorer_.ScoreRows(scanned_end_, steps);
    for (int64_t i = 0; i < steps; ++i) {
      const double* row = scorer_.scores() + i * model_.stride();
      ++scanned_end_;
      if (std::any_of(row, row + model_.states(), [](double x) { return x < kLowestSafeScore; })) {
        ruled_out_end_ = scanned_end_;
      }
    }
    co_await pace_.Spend(steps * (model_.emitter().step_nanos() + 0.5 * model_.states()));
  }
}

}  // namespace viterbi::engine
