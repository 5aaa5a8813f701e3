#include "server/engine/transitions/vector_cover.h"

#include <algorithm>

namespace viterbi::engine {
namespace {

// A term with fewer moves costs more memory than it saves time.
constexpr ptrdiff_t kMinMovesPerTerm = 3;

// Turns the moves that share a key, which must lie in [0, max_key], into terms, and leaves the rest
// in `moves`. Returns the number of terms.
template <class Key>
int TakeTerms(std::vector<Edge>& moves, const Key& key, int max_key, VectorCover& cover) {
  std::sort(moves.begin(), moves.end(),
            [&](const Edge& a, const Edge& b) { return key(a) < key(b); });
  int terms = 0;
  auto kept = moves.begin();
  for (auto first = moves.begin(), end = first; first != moves.end(); first = end) {
    const int source = key(*first);
    end = std::find_if(first, moves.end(), [&](const Edge& move) { return key(move) != source; });
    if (end - first < kMinMovesPerTerm || source < 0 || source > max_key) {
      while (first != end) *kept++ = *first++;
      continue;
    }
    ++terms;
    cover.sources.push_back(source);
    cover.log_weights.resize(cover.log_weights.size() + kGroup, kImpossible);
    for (; first != end; ++first) {
      cover.log_weights.end()[first->target % kGroup - kGroup] = first->log_weight;
    }
  }
  moves.erase(kept, moves.end());
  return terms;
}

}  // namespace

VectorCover::VectorCover(const Columns& columns) {
  const int stride = Padded(columns.states());
  std::vector<Edge> moves;
  for (int first = 0; first < stride; first += kGroup) {
    moves.clear();
    for (int target = first; target < std::min(first + kGroup, columns.states()); ++target) {
      for (size_t i = columns.starts[target]; i < columns.starts[target + 1]; ++i) {
        moves.push_back({columns.sources[i], target, columns.log_weights[i]});
      }
    }
    Group& group = groups.emplace_back();
    group.diagonals = TakeTerms(
        moves, [](const Edge& move) { return move.source - move.target % kGroup; }, stride - kGroup,
        *this);
    group.fans = TakeTerms(
        moves, [](const Edge& move) { return move.source; }, stride, *this);
    leftovers.insert(leftovers.end(), moves.begin(), moves.end());
  }
  sources.shrink_to_fit();
  log_weights.shrink_to_fit();
  leftovers.shrink_to_fit();
}

}  // namespace viterbi::engine
