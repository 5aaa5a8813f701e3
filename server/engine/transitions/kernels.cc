#include "server/engine/transitions/kernels.h"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace viterbi::engine {
namespace {

// The most that building a kernel holds at once. Sparse keeps the incoming, and terms that may be
// only a quarter full in a list that doubles. Tiled keeps two layouts, and an index of one.
constexpr size_t kBytesPerState = 16;
constexpr size_t kSparseBytesPerMove = 80;
constexpr size_t kTiledBytesPerCell = 20;

absl::StatusOr<std::unique_ptr<FixedTransitions>> ChooseKernel(const IncomingEdges& incoming,
                                                               Reservation& memory) {
  if (incoming.states() <= kMaxSmallStates) return MakeSmall(incoming);
  const size_t base = memory.bytes() + incoming.states() * kBytesPerState;
  const size_t moves = incoming.sources.size();
  const size_t cells = CountTiledCells(incoming);
  if (2 * moves < cells) {
    VITERBI_RETURN_IF_ERROR(memory.Resize(base + moves * kSparseBytesPerMove));
    auto sparse = MakeSparse(incoming);
    if (sparse->traits().step_nanos <= cells * kTiledCellNanos) return sparse;
  }
  VITERBI_RETURN_IF_ERROR(memory.Resize(base + cells * kTiledBytesPerCell));
  return MakeTiled(incoming);
}

}  // namespace

absl::StatusOr<std::unique_ptr<const Transitions>> MakeKernel(const IncomingEdges& incoming,
                                                              Reservation& memory,
                                                              MemoryMeter* sums_meter) {
  VITERBI_ASSIGN_OR_RETURN(auto kernel, ChooseKernel(incoming, memory));
  kernel->ChargeSumsTo(sums_meter);
  return std::unique_ptr<const Transitions>(std::move(kernel));
}

IncomingEdges::IncomingEdges(int states, std::span<const double> weights) : starts(states + 1) {
  const size_t count = states;
  for (size_t source = 0; source < count; ++source) {
    for (size_t target = 0; target < count; ++target) {
      starts[target + 1] += weights[source * count + target] != kImpossible;
    }
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  sources.resize(starts.back());
  log_weights.resize(starts.back());
  std::vector<size_t> next = starts;
  // A few targets at a time, so that the transposition stays in the cache.
  constexpr size_t kBand = 8;
  for (size_t first = 0; first < count; first += kBand) {
    for (size_t source = 0; source < count; ++source) {
      for (size_t target = first; target < std::min(first + kBand, count); ++target) {
        const double weight = weights[source * count + target];
        if (weight == kImpossible) continue;
        sources[next[target]] = source;
        log_weights[next[target]++] = OnGrid(weight);
      }
    }
  }
}

IncomingEdges::IncomingEdges(int states, std::span<const Edge> edges) : starts(states + 1) {
  std::vector<Edge> sorted(edges.begin(), edges.end());
  std::erase_if(sorted, [](const Edge& edge) { return edge.log_weight == kImpossible; });
  std::sort(sorted.begin(), sorted.end(), [](const Edge& a, const Edge& b) {
    return std::tie(a.target, a.source) < std::tie(b.target, b.source);
  });
  sources.reserve(sorted.size());
  log_weights.reserve(sorted.size());
  for (const Edge& edge : sorted) {
    ++starts[edge.target + 1];
    sources.push_back(edge.source);
    log_weights.push_back(OnGrid(edge.log_weight));
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
}

std::unique_ptr<const Transitions> MakeTransitions(int states,
                                                   std::span<const double> log_weights) {
  Reservation unlimited;
  return *MakeKernel(IncomingEdges(states, log_weights), unlimited);
}

std::unique_ptr<const Transitions> MakeTransitions(int states, std::span<const Edge> edges) {
  Reservation unlimited;
  return *MakeKernel(IncomingEdges(states, edges), unlimited);
}

}  // namespace viterbi::engine
