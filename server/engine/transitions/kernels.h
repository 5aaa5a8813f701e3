#pragma once

#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "server/base/memory.h"
#include "server/engine/transitions/fixed.h"

namespace viterbi::engine {

// The possible moves, by target and then by source, with weights on the grid. Every kernel is built
// from this.
struct IncomingEdges {
  IncomingEdges(int states, std::span<const double> log_weights);
  IncomingEdges(int states, std::span<const Edge> edges);

  int states() const { return static_cast<int>(starts.size()) - 1; }

  // Target j's moves are those in [starts[j], starts[j + 1]).
  std::vector<size_t> starts;
  std::vector<StateId> sources;
  std::vector<double> log_weights;
};

// Builds the kernel that suits the moves. `memory` first grows by the most that this takes.
// `sums_meter`, if given, pays for the sum steps later, and must outlive the kernel.
absl::StatusOr<std::unique_ptr<const Transitions>> MakeKernel(const IncomingEdges& incoming,
                                                              Reservation& memory,
                                                              MemoryMeter* sums_meter = nullptr);

// Up to this many states, a source's number fits in the spare bits of a score.
inline constexpr int kMaxSmallStates = 32;

// For up to kMaxSmallStates.
std::unique_ptr<FixedTransitions> MakeSmall(const IncomingEdges& incoming);

// For dense matrices and wide bands: stores the rectangles that hold any move.
std::unique_ptr<FixedTransitions> MakeTiled(const IncomingEdges& incoming);
// The cells of those rectangles.
size_t CountTiledCells(const IncomingEdges& incoming);
inline constexpr double kTiledCellNanos = 0.03;

// For narrow bands and scattered moves. Memory and time follow the number of moves.
std::unique_ptr<FixedTransitions> MakeSparse(const IncomingEdges& incoming);

}  // namespace viterbi::engine
