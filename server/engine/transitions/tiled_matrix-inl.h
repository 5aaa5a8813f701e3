// A matrix stored by Tiles, and its vector products. Compiled once per Highway target.
#if defined(VITERBI_ENGINE_TILED_MATRIX_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef VITERBI_ENGINE_TILED_MATRIX_INL_H_
#undef VITERBI_ENGINE_TILED_MATRIX_INL_H_
#else
#define VITERBI_ENGINE_TILED_MATRIX_INL_H_
#endif

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "server/engine/numeric/simd-inl.h"
#include "server/engine/transitions/tiles.h"
#include "server/engine/transitions/weight_pool.h"

HWY_BEFORE_NAMESPACE();
namespace viterbi::engine::HWY_NAMESPACE {

// Writes `first` plus the number of each chosen lane to `list`, which needs room for all lanes.
// Returns how many are chosen. Highway 1.0's Compress copies its table on every call.
HWY_INLINE size_t ListLanes(Mask chosen, uint32_t first, uint32_t* list) {
  static constexpr auto kLanesOf = [] {
    std::array<std::array<uint32_t, kLanes>, 1 << kLanes> table{};
    for (size_t bits = 0; bits < table.size(); ++bits) {
      for (int lane = 0, count = 0; lane < kLanes; ++lane) {
        if (bits >> lane & 1) table[bits][count++] = lane;
      }
    }
    return table;
  }();
  constexpr hn::Rebind<uint32_t, Doubles> kNumbers;
  uint8_t bits[8];
  hn::StoreMaskBits(kDoubles, chosen, bits);
  hn::StoreU(hn::LoadU(kNumbers, kLanesOf[bits[0]].data()) + hn::Set(kNumbers, first), kNumbers,
             list);
  return hn::CountTrue(kDoubles, chosen);
}

// The sources to try at one step, in order.
struct Sources {
  static size_t ScratchBytes(int stride) { return 2 * (stride + kGroup) * sizeof(uint32_t); }

  // Those for which row[k] > floor_of(k).
  template <class Floor>
  static HWY_INLINE Sources Above(const Floor& floor_of, const double* row, size_t stride,
                                  std::byte* scratch) {
    auto* list = reinterpret_cast<uint32_t*>(scratch);
    uint32_t* before = list + stride + kGroup;
    size_t count = 0;
    for (size_t k = 0; k < stride; k += kLanes) {
      if (k % kGroup == 0) before[k / kGroup] = count;
      count += ListLanes(Read(row + k) > floor_of(k), k, list + count);
    }
    before[stride / kGroup] = count;
    return {list, before, count};
  }

  size_t CountBefore(size_t first_of_group) const { return before[first_of_group / kGroup]; }
  size_t operator[](size_t index) const { return list[index]; }

  const uint32_t* list;
  // How many come before each group.
  const uint32_t* before;
  size_t count;
};

// Spares a small model the wait for a list.
struct AllSources {
  size_t CountBefore(size_t first_of_group) const { return std::min(first_of_group, count); }
  size_t operator[](size_t index) const { return index; }

  size_t count;
};

class TiledMatrix {
 public:
  explicit TiledMatrix(const IncomingEdges& incoming)
      : tiles_(incoming), by_target_(tiles_.cells(), kImpossible) {
    for (const Tiles::Tile& tile : tiles_.all()) FillColumns(tile, incoming);
    WeightPool pool(tiles_.cells());
    double piece[Tiles::kWidth];
    for (const Tiles::Tile& tile : tiles_.all()) {
      for (size_t place = 0; place < static_cast<size_t>(tile.sources); ++place) {
        for (size_t column = 0; column < static_cast<size_t>(tile.width); ++column) {
          piece[column] = by_target_[tile.offset + column * tile.sources + place];
        }
        pieces_.push_back(pool.Add({piece, piece + tile.width}));
      }
    }
    by_source_ = std::move(pool).Take();
  }

  size_t cells() const { return tiles_.cells(); }
  size_t bytes() const { return tiles_.bytes() + BytesOf(by_target_, by_source_, pieces_); }

  // next[j] = max over `sources` of (row[i] + log_weight[i][j]). A tile in which every score is
  // impossible is skipped, and set to impossible.
  template <class List>
  HWY_NOINLINE void MaxOver(const List sources, const double* row, const double* scores,
                            double* next) const {
    const uint32_t* pieces = pieces_.data();
    for (const Tiles::Tile& tile : tiles_.all()) {
      if (tile.width == 4 * kGroup)
        MaxOverTile<4 * kGroup>(tile, pieces, sources, row, scores, next);
      if (tile.width == 3 * kGroup)
        MaxOverTile<3 * kGroup>(tile, pieces, sources, row, scores, next);
      if (tile.width == 2 * kGroup)
        MaxOverTile<2 * kGroup>(tile, pieces, sources, row, scores, next);
      if (tile.width == kGroup) MaxOverTile<kGroup>(tile, pieces, sources, row, scores, next);
      pieces += tile.sources;
    }
  }

  // The best of row[i] + log_weight[i][target], over all sources.
  HWY_INLINE double BestInto(const double* row, StateId target) const {
    const double* weights = ColumnOf(target);
    Vec best = Splat(kImpossible);
    for (const Tiles::Range& range : RangesOf(target)) {
      for (int source = range.first; source < range.end; source += kLanes, weights += kLanes) {
        best = hn::Max(best, Read(row + source) + Read(weights));
      }
    }
    return Largest(best);
  }

  // A column has a weight for each source of its ranges.
  const std::vector<Tiles::Range>& RangesOf(StateId target) const {
    return tiles_.Of(target).ranges;
  }
  const double* ColumnOf(StateId target) const {
    const Tiles::Tile& tile = tiles_.Of(target);
    return by_target_.data() + tile.offset +
           static_cast<size_t>(target - tile.first_target) * tile.sources;
  }

 private:
  void FillColumns(const Tiles::Tile& tile, const IncomingEdges& incoming) {
    const int targets = std::min(tile.width, incoming.states() - tile.first_target);
    for (size_t column = 0; column < static_cast<size_t>(targets); ++column) {
      const Tiles::Range* range = tile.ranges.data();
      size_t before = tile.offset + column * tile.sources;
      const size_t* start = &incoming.starts[tile.first_target + column];
      for (size_t i = start[0]; i < start[1]; ++i) {
        for (; incoming.sources[i] >= range->end; ++range) before += range->end - range->first;
        by_target_[before + incoming.sources[i] - range->first] = incoming.log_weights[i];
      }
    }
  }

  template <int kWidth, class List>
  HWY_INLINE void MaxOverTile(const Tiles::Tile& tile, const uint32_t* pieces, const List& sources,
                              const double* row, const double* scores, double* next) const {
    constexpr int kVectors = kWidth / kLanes;
    const Adder<Doubles> add;
    Vec best[kVectors];
    Vec best_score = Splat(kImpossible);
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) {
      best[v] = Splat(kImpossible);
      best_score = hn::Max(best_score, Read(scores + tile.first_target + v * kLanes));
    }
    if (Any(best_score > Splat(kImpossible))) {
      for (const Tiles::Range& range : tile.ranges) {
        const size_t end = sources.CountBefore(range.end);
        for (size_t i = sources.CountBefore(range.first); i != end; ++i) {
          const Vec score = Splat(row[sources[i]]);
          const double* weights = &by_source_[size_t{pieces[sources[i] - range.first]} * kGroup];
#pragma GCC unroll 16
          for (int v = 0; v < kVectors; ++v)
            best[v] = hn::Max(best[v], add(score, Read(weights + v * kLanes)));
        }
        pieces += range.end - range.first;
      }
    }
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) Write(best[v], next + tile.first_target + v * kLanes);
  }

  Tiles tiles_;
  // Per tile: [target][source].
  AlignedDoubles by_target_;
  // Per tile and source: the place in by_source_ of its weights.
  std::vector<uint32_t> pieces_;
  AlignedDoubles by_source_;
};

}  // namespace viterbi::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
