#include "server/engine/lag_limiter.h"

#include <algorithm>

namespace viterbi::engine {
namespace {

// A shorter lag is decoded again in less time than it takes to show that there is no need.
constexpr int64_t kShortestDeferredLag = 8;
// A sum of scores this low may overflow, which rules out a state as an impossible one does.
constexpr double kLowestSafeScore = -1e280;

}  // namespace

LagLimiter::LagLimiter(const Model& model, const Input& input, Decoder& decoder,
                       int64_t max_lag_steps, Pace& pace, MemoryMeter* meter)
    : model_(model),
      decoder_(decoder),
      max_lag_steps_(max_lag_steps),
      pace_(pace),
      guess_(meter),
      reach_(model.transitions(), meter),
      scorer_(model, input, meter) {}

Task LagLimiter::Consume(int64_t end) {
  while (end - decoder_.settled_end() > max_lag_steps_) {
    co_await decoder_.Consume(decoder_.settled_end() + max_lag_steps_ + 1);
    if (decoder_.unsettled_steps() > max_lag_steps_) co_await Settle();
    if (decoder_.unsettled_steps() > max_lag_steps_) co_await ForceOldest();
  }
  co_await decoder_.Consume(end);
  co_await Settle();
}

Task LagLimiter::Settle() {
  if (decoder_.needs_redo()) {
    bool apart = false;
    co_await ShowApart(apart);
    if (apart) co_return;
    co_await decoder_.Redo();
  }
  guess_.items.clear();
  co_await decoder_.Settle();
}

Task LagLimiter::ForceOldest() {
  StateId before = 0;
  if (guess_.items.empty()) co_await decoder_.Guess(guess_, before);
  co_await decoder_.Force(guess_.items.front());
  any_forced_ = true;
  guess_.items.erase(guess_.items.begin());
  // No path can outrun the others for more steps than there are states.
  if (max_lag_steps_ < kShortestDeferredLag || max_lag_steps_ >= model_.states()) {
    co_await decoder_.Redo();
  }
}

Task LagLimiter::ShowApart(bool& apart) {
  co_await reach_.Build(pace_);
  if (!reach_.usable()) co_return;
  co_await ScanScores();
  if (ruled_out_end_ > decoder_.settled_end()) co_return;
  StateId before = 0;
  co_await decoder_.Guess(guess_, before);
  if (before != decoder_.last_settled_state()) co_return;
  double nanos = 0;
  apart = reach_.LeadsFurther(before, guess_.items.front(), decoder_.unsettled_steps() - 1, nanos);
  co_await pace_.Spend(nanos);
}

Task LagLimiter::ScanScores() {
  scanned_end_ = std::max(scanned_end_, decoder_.settled_end());
  while (scanned_end_ < decoder_.end()) {
    int64_t steps = decoder_.end() - scanned_end_;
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
