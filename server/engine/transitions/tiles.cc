#include "server/engine/transitions/tiles.h"

#include <algorithm>
#include <utility>

namespace viterbi::engine {

Tiles::Tiles(const IncomingEdges& incoming) {
  const int stride = Padded(incoming.states());
  std::vector<int> last_seen_by(stride / kGroup, -1);
  std::vector<int> groups;
  for (int first = 0; first < stride; first += kWidth) {
    groups.clear();
    const size_t end = incoming.starts[std::min(first + kWidth, incoming.states())];
    for (size_t i = incoming.starts[first]; i < end; ++i) {
      const int group = incoming.sources[i] / kGroup;
      if (std::exchange(last_seen_by[group], first) != first) groups.push_back(group);
    }
    std::sort(groups.begin(), groups.end());
    Tile tile{first,
              std::min(kWidth, stride - first),
              static_cast<int>(groups.size()) * kGroup,
              cells_,
              {}};
    for (const int group : groups) {
      const int source = group * kGroup;
      if (tile.ranges.empty() || tile.ranges.back().end != source) {
        tile.ranges.push_back({source, source});
      }
      tile.ranges.back().end += kGroup;
    }
    cells_ += static_cast<size_t>(tile.width) * tile.sources;
    tiles_.push_back(std::move(tile));
  }
}

size_t Tiles::bytes() const {
  size_t bytes = BytesOf(tiles_);
  for (const Tile& tile : tiles_) bytes += BytesOf(tile.ranges);
  return bytes;
}

size_t CountTiledCells(const IncomingEdges& incoming) { return Tiles(incoming).cells(); }

}  // namespace viterbi::engine
