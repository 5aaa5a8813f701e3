#include "server/engine/best_path/reach.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace viterbi::engine {
namespace {

// With more than this on average, every state is soon within reach of every other.
constexpr size_t kMaxMovesPerState = 32;

}  // namespace

Sliced Reach::Build(Pace& pace) {
  if (std::exchange(built_, true)) co_return;
  const size_t states = transitions_.states();
  co_await reservation_.Grow(states * (sizeof(size_t) + 2 * sizeof(StateId) + 1));
  std::vector<size_t> ends(states + 1);
  std::vector<Edge> moves;
  size_t count = 0;
  for (size_t target = 0; target < states; ++target, moves.clear()) {
    transitions_.ListIncoming(target, moves);
    for (const Edge& move : moves) ++ends[move.source];
    count += moves.size();
    if (count > kMaxMovesPerState * states) co_return;
    co_await pace.Spend(10.0 + 5 * moves.size());
  }

  co_await reservation_.Grow(count * sizeof(StateId));
  targets_.resize(count);
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  // Filling each state's moves from the back turns its end into its start.
  for (size_t target = 0; target < states; ++target, moves.clear()) {
    transitions_.ListIncoming(target, moves);
    for (const Edge& move : moves) targets_[--ends[move.source]] = move.target;
    co_await pace.Spend(10.0 + 5 * moves.size());
  }
  starts_ = std::move(ends);
  for (Ball* ball : {&from_state_, &from_next_}) {
    ball->states.reserve(states);
    ball->contains.resize(states);
  }
}

bool Reach::LeadsFurther(StateId state, StateId next, int64_t steps, double& nanos) {
  nanos += 3.0 * Fill(from_state_, state, steps + 1);
  const bool has_rim = from_state_.rim < from_state_.states.size();
  if (next == state) return has_rim;

  nanos += 3.0 * Fill(from_next_, next, steps);
  // A path that can wait at the start can take all its moves to a nearer state too.
  const StateId* moves = targets_.data();
  const bool can_wait = std::count(moves + starts_[state], moves + starts_[state + 1], state) > 0;
  return std::any_of(from_state_.states.begin() + (can_wait ? 0 : from_state_.rim),
                     from_state_.states.end(),
                     [&](StateId end) { return !from_next_.contains[end]; });
}

size_t Reach::Fill(Ball& ball, StateId centre, int64_t radius) const {
  for (const StateId state : ball.states) ball.contains[state] = false;
  ball.states.assign(1, centre);
  ball.contains[centre] = true;
  ball.rim = 0;
  size_t tried = 0;
  for (int64_t distance = 0; distance < radius && ball.rim < ball.states.size(); ++distance) {
    for (const size_t end = ball.states.size(); ball.rim < end; ++ball.rim) {
      const StateId source = ball.states[ball.rim];
      for (size_t move = starts_[source]; move < starts_[source + 1]; ++move, ++tried) {
        if (ball.contains[targets_[move]]) continue;
        ball.contains[targets_[move]] = true;
        ball.states.push_back(targets_[move]);
      }
    }
  }
  return tried;
}

}  // namespace viterbi::engine
