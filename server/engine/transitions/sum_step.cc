#include "server/engine/transitions/sum_step.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

namespace viterbi::engine {
namespace {

// Calls visit(edge) on every move, reversed if `direction` is backward. The moves of one source
// into one group of targets come with no other source's move into that group between them.
template <class Visit>
Sliced VisitMoves(const Transitions& transitions, SumStep::Direction direction, Pace& pace,
                  Visit visit) {
  std::vector<Edge> moves;
  for (int first = 0; first < transitions.states(); first += kGroup) {
    moves.clear();
    for (int state = first; state < std::min(first + kGroup, transitions.states()); ++state) {
      const size_t sorted = moves.size();
      transitions.ListIncoming(state, moves);
      if (direction == SumStep::Direction::kBackward) continue;
      std::inplace_merge(moves.begin(), moves.begin() + sorted, moves.end(),
                         [](const Edge& a, const Edge& b) { return a.source < b.source; });
    }
    for (Edge& move : moves) {
      if (direction == SumStep::Direction::kBackward) std::swap(move.source, move.target);
      visit(move);
    }
    co_await pace.Spend(10.0 * moves.size());
  }
}

}  // namespace

SumStep::SumStep(MemoryMeter* meter)
    : starts_(meter), sources_(meter), log_weights_(meter), weights_(meter), scratch_(meter) {}

Sliced SumStep::Build(const Transitions& transitions, Direction direction, Pace& pace) {
  const int stride = Padded(transitions.states());
  const int groups = stride / kGroup;
  co_await starts_.Fit(groups + 1);
  co_await scratch_.Fit(2 * stride);

  std::fill_n(starts_.data(), groups + 1, 0);
  std::vector<StateId> last_source(groups, -1);
  const auto starts_term = [&](const Edge& move) {
    return std::exchange(last_source[move.target / kGroup], move.source) != move.source;
  };
  log_scale_ = -kLogWeightLimit;
  const auto count = [&](const Edge& move) {
    log_scale_ = std::max(log_scale_, move.log_weight);
    starts_[move.target / kGroup + 1] += starts_term(move);
  };
  co_await VisitMoves(transitions, direction, pace, count);
  std::partial_sum(starts_.data(), starts_.data() + groups + 1, starts_.data());

  co_await sources_.Fit(starts_[groups]);
  co_await log_weights_.Fit(starts_[groups] * kGroup);
  co_await weights_.Fit(starts_[groups] * kGroup);
  std::fill(last_source.begin(), last_source.end(), -1);
  std::vector<int64_t> ends(starts_.data(), starts_.data() + groups);
  const auto place = [&](const Edge& move) {
    int64_t& end = ends[move.target / kGroup];
    if (starts_term(move)) {
      sources_[end] = move.source;
      std::fill_n(&log_weights_[end++ * kGroup], kGroup, kImpossible);
    }
    log_weights_[(end - 1) * kGroup + move.target % kGroup] = move.log_weight - log_scale_;
  };
  co_await VisitMoves(transitions, direction, pace, place);

  co_await InSlices(pace, starts_[groups], 10, [this](int64_t first, int64_t terms) {
    Exponentiate(&log_weights_[first * kGroup], terms * kGroup, &weights_[first * kGroup]);
  });
  nanos_ = 30 + 15 * groups + 0.7 * starts_[groups];
  terms_ = {transitions.states(), starts_.data(), sources_.data(), log_weights_.data(),
            weights_.data()};
}

}  // namespace viterbi::engine
