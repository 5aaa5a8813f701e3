#include "server/engine/transitions/heavy_moves.h"

#include <algorithm>
#include <utility>

namespace viterbi::engine {

HeavyMoves::HeavyMoves(const IncomingEdges& incoming)
    : states_(incoming.states()),
      rounds_(kRounds * states_),
      heaviest_(Padded(states_), kImpossible) {
  constexpr size_t kRanked = kRounds * kPerRound + 1;
  std::vector<std::pair<double, StateId>> moves;
  for (StateId target = 0; target < incoming.states(); ++target) {
    moves.clear();
    for (size_t i = incoming.starts[target]; i < incoming.starts[target + 1]; ++i) {
      if (incoming.sources[i] != target)
        moves.emplace_back(incoming.log_weights[i], incoming.sources[i]);
    }
    if (moves.size() < kRanked) moves.resize(kRanked, {kImpossible, 0});
    std::partial_sort(moves.begin(), moves.begin() + kRanked, moves.end(),
                      [](const auto& a, const auto& b) { return a.first > b.first; });
    heaviest_[target] = moves[0].first;
    for (int index = 0; index < kRounds; ++index) {
      Round& round = rounds_[index * states_ + target];
      for (int i = 0; i < kPerRound; ++i) {
        round.log_weights[i] = moves[index * kPerRound + i].first;
        round.sources[i] = moves[index * kPerRound + i].second;
      }
      round.rest = moves[(index + 1) * kPerRound].first;
    }
  }
}

size_t HeavyMoves::Try(int index, double floor, const double* row, double* next,
                       std::span<uint32_t> targets) const {
  const Round* rounds = &rounds_[index * states_];
  size_t count = 0;
  for (const size_t target : targets) {
    const Round& round = rounds[target];
    double best = next[target];
#pragma GCC unroll 8
    for (int i = 0; i < kPerRound; ++i)
      best = std::max(best, row[round.sources[i]] + round.log_weights[i]);
    next[target] = best;
    targets[count] = target;
    count += best < floor + round.rest;
  }
  return count;
}

}  // namespace viterbi::engine
