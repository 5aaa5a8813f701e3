#pragma once

#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "server/engine/reservation.h"
#include "server/engine/transitions.h"

namespace viterbi::engine {

// The possible moves, by target and then by source, with weights on the grid. Every kernel is built
// from this.
struct Columns {
  Columns(int states, std::span<const double> log_weights);
  Columns(int states, std::span<const Edge> edges);

  int states() const { return static_cast<int>(starts.size()) - 1; }

  // Target j's moves are those in [starts[j], starts[j + 1]).
  std::vector<size_t> starts;
  std::vector<StateId> sources;
  std::vector<double> log_weights;
};

// Builds the kernel that suits the moves. `memory` first grows by the most that this takes.
absl::StatusOr<std::unique_ptr<const Transitions>> MakeKernel(const Columns& columns,
                                                              Reservation& memory);

// Up to this many states, a source's number fits in the spare bits of a score.
inline constexpr int kMaxSmallStates = 32;

// For up to kMaxSmallStates.
std::unique_ptr<const Transitions> MakeSmall(const Columns& columns);

// For dense matrices and wide bands: stores the rectangles that hold any move.
std::unique_ptr<const Transitions> MakeTiled(const Columns& columns);
// The cells of those rectangles.
size_t CountTiledCells(const Columns& columns);
inline constexpr double kTiledCellNanos = 0.03;

// For narrow bands and scattered moves. Memory and time follow the number of moves.
std::unique_ptr<const Transitions> MakeSparse(const Columns& columns);

}  // namespace viterbi::engine
