#include "server/engine/sampler.h"

#include <algorithm>
#include <numeric>

#include "server/engine/transitions/fixed.h"

namespace viterbi::engine {
namespace {

// Rough costs, for slicing.
constexpr double kMoveNanos = 15;
constexpr double kDrawNanos = 40;

}  // namespace

Sampler::Sampler(const Model& model, const SampleOptions& options, MemoryMeter* meter)
    : model_(model), options_(options), meter_(meter), random_(options.seed) {}

absl::StatusOr<bool> Sampler::Advance() {
  if (!work_.Resume()) return false;
  VITERBI_RETURN_IF_ERROR(work_.status());
  return true;
}

Sliced Sampler::Run() {
  co_await ListMoves();
  MeteredVector<double> initial(meter_);
  co_await initial.MakeRoom(model_.states());
  initial.items.assign(model_.log_initial(), model_.log_initial() + model_.states());
  ToRunningSums(initial.items);
  co_await lengths_.MakeRoom(options_.sequences);
  co_await states_.MakeRoom(options_.sequences * options_.steps);
  for (int64_t i = 0; i < options_.sequences; ++i) co_await DrawPath(initial.items);
  co_await DrawObservations();
}

// A kernel lists the moves into a state, and a draw needs those out of one.
Sliced Sampler::ListMoves() {
  const auto* fixed = dynamic_cast<const FixedTransitions*>(&model_.transitions());
  if (fixed == nullptr) {
    co_await WithReason(absl::InvalidArgumentError(
                            "this model cannot be sampled, since its moves come with its input"),
                        "BAD_OPTION");
    co_return;
  }
  const int states = model_.states();
  std::vector<int64_t>& first = first_move_.items;
  std::vector<Edge> moves;
  // A counting sort. Each entry starts at the end of its state's moves, and falls to their start.
  co_await first_move_.Grow(states + 1, pace_);
  for (StateId target = 0; target < states; ++target, moves.clear()) {
    fixed->ListIncoming(target, moves);
    for (const Edge& move : moves) ++first[move.source];
    co_await pace_.Spend(kMoveNanos * (moves.size() + 1));
  }
  std::partial_sum(first.begin(), first.end(), first.begin());
  co_await targets_.Grow(first.back(), pace_);
  co_await running_sums_.Grow(first.back(), pace_);
  for (StateId target = 0; target < states; ++target, moves.clear()) {
    fixed->ListIncoming(target, moves);
    for (const Edge& move : moves) {
      const int64_t place = --first[move.source];
      targets_.items[place] = target;
      running_sums_.items[place] = move.log_weight;
    }
    co_await pace_.Spend(kMoveNanos * (moves.size() + 1));
  }
  for (StateId source = 0; source < states; ++source) {
    const int64_t count = first[source + 1] - first[source];
    ToRunningSums(std::span(running_sums_.items).subspan(first[source], count));
    co_await pace_.Spend(kMoveNanos * (count + 1));
  }
}

Sliced Sampler::DrawPath(std::span<const double> initial_sums) {
  constexpr int64_t kExtraStepsPerState = 100;
  const int64_t most_steps =
      options_.steps + (options_.until_final ? kExtraStepsPerState * model_.states() : 0);
  int64_t& length = lengths_.items.emplace_back(0);
  std::optional<size_t> state = random_.Pick(initial_sums);
  while (state && length < most_steps) {
    co_await states_.MakeRoom(1);
    states_.items.push_back(static_cast<StateId>(*state));
    if (++length >= options_.steps && model_.log_final()[*state] != kImpossible) break;
    const int64_t first = first_move_.items[*state], end = first_move_.items[*state + 1];
    state = random_.Pick(std::span(running_sums_.items).subspan(first, end - first));
    if (state) state = targets_.items[first + *state];
    co_await pace_.Spend(kDrawNanos);
  }
  co_await pace_.Spend(kDrawNanos);
}

// State by state, so that each state's Drawer is made once and only one is in memory.
Sliced Sampler::DrawObservations() {
  constexpr int64_t kNone = -1;
  const Emitter& emitter = model_.emitter();
  const int columns = emitter.columns();
  const int64_t steps = std::ssize(states_.items);
  co_await values_.Grow(steps * columns, pace_);
  // Each state's steps as a linked list, from its last one back.
  MeteredVector<int64_t> last(meter_), previous(meter_);
  co_await last.MakeRoom(model_.states());
  last.items.assign(model_.states(), kNone);
  co_await previous.Grow(steps, pace_);
  const auto link = [&](int64_t first, int64_t count) {
    for (int64_t step = first; step < first + count; ++step) {
      previous.items[step] = std::exchange(last.items[states_.items[step]], step);
    }
  };
  co_await InSlices(pace_, steps, 2, link);

  // Bounds the cost of making a Drawer, and of one draw.
  const double state_nanos = kDrawNanos * columns + 1.0 * emitter.bytes() / model_.states();
  for (StateId state = 0; state < model_.states(); ++state) {
    if (last.items[state] == kNone) continue;
    const Drawer draw = emitter.DrawerOf(state);
    co_await pace_.Spend(state_nanos);
    for (int64_t step = last.items[state]; step != kNone; step = previous.items[step]) {
      double* values = &values_.items[step * columns];
      draw(random_, values);
      for (int column = 0; column < columns; ++column) {
        const Domain& domain = emitter.domain(column);
        values[column] = std::clamp(values[column], domain.lowest, domain.highest);
      }
      co_await pace_.Spend(state_nanos);
    }
  }
}

}  // namespace viterbi::engine
