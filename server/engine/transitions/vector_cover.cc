#include "server/engine/transitions/vector_cover.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <utility>

#include "server/engine/transitions/weight_pool.h"

namespace viterbi::engine {
namespace {

using Terms = std::vector<VectorCover::Term>;

// Turns the moves that share a key into a term for kWidth targets, and leaves the rest in `moves`.
template <int kWidth, class Key>
Terms TakeTerms(std::vector<Edge>& moves, const Key& key, WeightPool& pool) {
  // A term with fewer moves costs more memory than it saves time.
  constexpr ptrdiff_t kMinMoves = kWidth / 4 + 1;
  std::sort(moves.begin(), moves.end(),
            [&](const Edge& a, const Edge& b) { return key(a) < key(b); });
  Terms terms;
  auto kept = moves.begin();
  for (auto first = moves.begin(), end = first; first != moves.end(); first = end) {
    const int source = key(*first);
    end = std::find_if(first, moves.end(), [&](const Edge& move) { return key(move) != source; });
    if (end - first < kMinMoves) {
      while (first != end) *kept++ = *first++;
      continue;
    }
    std::array<double, kWidth> weights{};
    weights.fill(kImpossible);
    for (; first != end; ++first) weights[first->target % kWidth] = first->log_weight;
    terms.emplace_back(source, pool.Add(weights) * kGroup);
  }
  moves.erase(kept, moves.end());
  return terms;
}

}  // namespace

VectorCover::VectorCover(const IncomingEdges& incoming) {
  WeightPool pool;
  pool.Add(std::vector(kGroup, kImpossible));  // What a default Term points to.
  std::vector<Edge> moves, own;
  for (int target = 0; target < incoming.states();) {
    moves.clear();
    for (const int end = std::min(target + kBatch, incoming.states()); target < end; ++target) {
      for (size_t i = incoming.starts[target]; i < incoming.starts[target + 1]; ++i) {
        moves.push_back({incoming.sources[i], target, incoming.log_weights[i]});
      }
    }
    const Terms diagonals = TakeTerms<kBatch>(
        moves, [](const Edge& move) { return move.source - move.target % kBatch; }, pool);
    terms.insert(terms.end(), diagonals.begin(), diagonals.end());

    std::array<Terms, kBatchGroups> fans;
    size_t most_fans = 0;
    for (int group = 0; group < kBatchGroups; ++group) {
      own.clear();
      std::copy_if(moves.begin(), moves.end(), std::back_inserter(own),
                   [&](const Edge& move) { return move.target % kBatch / kGroup == group; });
      fans[group] = TakeTerms<kGroup>(
          own, [](const Edge& move) { return move.source; }, pool);
      most_fans = std::max(most_fans, fans[group].size());
      leftovers.insert(leftovers.end(), own.begin(), own.end());
    }
    for (size_t i = 0; i < most_fans; ++i) {
      for (const Terms& list : fans) terms.push_back(i < list.size() ? list[i] : Term());
    }
    batches.push_back({static_cast<int32_t>(diagonals.size()), static_cast<int32_t>(most_fans)});
  }
  log_weights = std::move(pool).Take();
  terms.shrink_to_fit();
  leftovers.shrink_to_fit();
  // Updates of one target in a row would wait for each other.
  std::stable_sort(leftovers.begin(), leftovers.end(),
                   [](const Edge& a, const Edge& b) { return a.source < b.source; });
}

}  // namespace viterbi::engine
