#pragma once

#include <span>
#include <vector>

#include "server/engine/numeric/aligned.h"
#include "server/engine/transitions/kernels.h"

namespace viterbi::engine {

// Where a matrix's moves lie. Targets are cut into tiles, and each tile lists the ranges of sources
// that reach any of its targets: one for a dense matrix, one per band for a banded one.
class Tiles {
 public:
  static constexpr int kWidth = 4 * kGroup;

  // Whole groups of sources.
  struct Range {
    int first;
    int end;
  };

  struct Tile {
    int first_target;
    // Whole groups; kWidth but in the last tile.
    int width;
    // The sum of the ranges' lengths.
    int sources;
    // The cells of all earlier tiles.
    size_t offset;
    std::vector<Range> ranges;
  };

  explicit Tiles(const IncomingEdges& incoming);

  std::span<const Tile> all() const { return tiles_; }
  const Tile& Of(StateId target) const { return tiles_[static_cast<size_t>(target) / kWidth]; }
  size_t cells() const { return cells_; }
  size_t bytes() const;

 private:
  std::vector<Tile> tiles_;
  size_t cells_ = 0;
};

}  // namespace viterbi::engine
