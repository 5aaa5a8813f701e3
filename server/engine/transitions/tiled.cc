#include <algorithm>
#include <optional>

#include "server/engine/transitions/heavy_moves.h"
#include "server/engine/transitions/kernels.h"
#include "server/engine/transitions/tiles.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/engine/transitions/tiled.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "server/engine/transitions/row_kernel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace viterbi::engine::HWY_NAMESPACE {

// Below this, bounds cost more than they save.
constexpr int kMinStatesToPrune = 96;

class Tiled : public RowKernel<Tiled> {
 public:
  explicit Tiled(const Columns& columns)
      : RowKernel(columns.states()),
        tiles_(columns),
        by_source_(tiles_.cells(), kImpossible),
        by_target_(tiles_.cells(), kImpossible) {
    for (const Tiles::Tile& tile : tiles_.all()) Fill(tile, columns);
    // In a band, each stretch of states has its own leaders, and one bound cannot serve all.
    const bool dense = 2 * tiles_.cells() > static_cast<size_t>(states()) * states();
    if (dense && states() >= kMinStatesToPrune) heavy_.emplace(columns);
  }

  size_t bytes() const override {
    return sizeof(*this) + tiles_.bytes() + BytesOf(by_source_, by_target_) +
           (heavy_ ? heavy_->bytes() : 0);
  }
  size_t scratch_bytes() const override { return 2 * (stride() + kGroup) * sizeof(int64_t); }
  double step_nanos() const override { return 20 + tiles_.cells() * kTiledCellNanos; }
  double predecessor_nanos() const override { return 10 + 0.1 * tiles_.cells() / stride(); }

  HWY_INLINE void MaxStep(const double* row, double* next, const StepBlock& block) const {
    if (heavy_) {
      if (block.backoff->ready()) return PrunedStep(row, next, block);
      block.backoff->Waited(1);
    }
    MaxOverSourcesAbove(kImpossible, row, next, block.scratch);
  }

  HWY_INLINE StateId BestPredecessor(const double* row, StateId target) const {
    const Vec best = Splat(BestInto(row, target));
    const double* weights = ColumnOf(target);
    for (const Tiles::Range& range : tiles_.Of(target).ranges) {
      for (int source = range.first; source < range.end; source += kLanes, weights += kLanes) {
        const Mask found = Read(row + source) + Read(weights) == best;
        if (Any(found)) return source + hn::FindFirstTrue(kDoubles, found);
      }
    }
    return 0;
  }

  void FindRivals(const double* row, StateId target, double max_loss,
                  std::vector<Rival>& rivals) const override {
    const double best = BestInto(row, target);
    const double* weights = ColumnOf(target);
    for (const Tiles::Range& range : tiles_.Of(target).ranges) {
      for (int source = range.first; source < range.end; source += kLanes, weights += kLanes) {
        if (!Any(Splat(best) - (Read(row + source) + Read(weights)) <= Splat(max_loss))) continue;
        for (int i = 0; i < kLanes; ++i) {
          const double loss = best - (row[source + i] + weights[i]);
          if (loss <= max_loss) rivals.push_back({source + i, loss});
        }
      }
    }
  }

  void ListIncoming(StateId target, std::vector<Edge>& edges) const override {
    const double* weight = ColumnOf(target);
    for (const Tiles::Range& range : tiles_.Of(target).ranges) {
      for (int source = range.first; source < range.end; ++source, ++weight) {
        if (*weight != kImpossible) edges.push_back({source, target, *weight});
      }
    }
  }

 private:
  void Fill(const Tiles::Tile& tile, const Columns& columns) {
    const int targets = std::min(tile.width, states() - tile.first_target);
    for (size_t column = 0; column < static_cast<size_t>(targets); ++column) {
      const Tiles::Range* range = tile.ranges.data();
      size_t before = 0;
      const size_t* start = &columns.starts[tile.first_target + column];
      for (size_t i = start[0]; i < start[1]; ++i) {
        for (; columns.sources[i] >= range->end; ++range) before += range->end - range->first;
        const size_t place = before + columns.sources[i] - range->first;
        by_source_[tile.offset + place * tile.width + column] = columns.log_weights[i];
        by_target_[tile.offset + column * tile.sources + place] = columns.log_weights[i];
      }
    }
  }

  const double* ColumnOf(StateId target) const {
    const Tiles::Tile& tile = tiles_.Of(target);
    return by_target_.data() + tile.offset +
           static_cast<size_t>(target - tile.first_target) * tile.sources;
  }

  HWY_INLINE double BestInto(const double* row, StateId target) const {
    const double* weights = ColumnOf(target);
    Vec best = Splat(kImpossible);
    for (const Tiles::Range& range : tiles_.Of(target).ranges) {
      for (int source = range.first; source < range.end; source += kLanes, weights += kLanes) {
        best = hn::Max(best, Read(row + source) + Read(weights));
      }
    }
    return Largest(best);
  }

  // The step, over only the sources that score above `floor`. Returns how many do.
  int MaxOverSourcesAbove(double floor, const double* row, double* next, std::byte* scratch) const {
    // The chosen sources, and how many of them come before each group.
    auto* chosen = reinterpret_cast<int64_t*>(scratch);
    int64_t* before = chosen + stride() + kGroup;
    int64_t count = 0;
    auto sources = hn::Iota(kIndices, 0);
    for (int group = 0; group < stride() / kGroup; ++group) {
      before[group] = count;
      for (int lane = 0; lane < kGroup; lane += kLanes) {
        const auto above =
            hn::RebindMask(kIndices, Read(row + group * kGroup + lane) > Splat(floor));
        hn::StoreU(hn::Compress(sources, above), kIndices, chosen + count);
        count += hn::CountTrue(kIndices, above);
        sources = sources + hn::Set(kIndices, kLanes);
      }
    }
    before[stride() / kGroup] = count;
    for (const Tiles::Tile& tile : tiles_.all()) {
      if (tile.width == 4 * kGroup) MaxOverTile<4 * kGroup>(tile, row, chosen, before, next);
      if (tile.width == 3 * kGroup) MaxOverTile<3 * kGroup>(tile, row, chosen, before, next);
      if (tile.width == 2 * kGroup) MaxOverTile<2 * kGroup>(tile, row, chosen, before, next);
      if (tile.width == kGroup) MaxOverTile<kGroup>(tile, row, chosen, before, next);
    }
    return count;
  }

  template <int kWidth>
  HWY_INLINE void MaxOverTile(const Tiles::Tile& tile, const double* row, const int64_t* chosen,
                              const int64_t* before, double* next) const {
    constexpr int kVectors = kWidth / kLanes;
    Vec best[kVectors];
#pragma GCC unroll 32
    for (int v = 0; v < kVectors; ++v) best[v] = Splat(kImpossible);
    const double* weights = by_source_.data() + tile.offset;
    for (const Tiles::Range& range : tile.ranges) {
      const int64_t* end = chosen + before[static_cast<size_t>(range.end) / kGroup];
      for (const int64_t* source = chosen + before[static_cast<size_t>(range.first) / kGroup];
           source != end; ++source) {
        const Vec score = Splat(row[*source]);
        const double* from = weights + (*source - range.first) * kWidth;
#pragma GCC unroll 32
        for (int v = 0; v < kVectors; ++v) {
          best[v] = hn::Max(best[v], score + Read(from + v * kLanes));
        }
      }
      weights += static_cast<size_t>(range.end - range.first) * kWidth;
    }
#pragma GCC unroll 32
    for (int v = 0; v < kVectors; ++v) Write(best[v], next + tile.first_target + v * kLanes);
  }

  // A score that a few dozen states beat: the least of the leaders of some interleaved subsets.
  HWY_INLINE double ShortlistFloor(const double* row) const {
    const int subsets = states() < 1024 ? kGroup : 2 * kGroup;
    Vec least = Splat(0);
    for (int first = 0; first < subsets; first += kLanes) {
      Vec leaders = Splat(kImpossible);
      for (int k = first; k < stride(); k += subsets) leaders = hn::Max(leaders, Read(row + k));
      least = hn::Min(least, leaders);
    }
    return Smallest(least);
  }

  // Exact pruning. The best few sources are tried against every target. No other source scores
  // above `floor`, so a target is done once its best so far reaches `floor` plus the weight of its
  // heaviest untried move. Rounding is monotonic, so the bound needs no margin.
  void PrunedStep(const double* row, double* next, const StepBlock& block) const {
    const double floor = ShortlistFloor(row);
    const int shortlisted = MaxOverSourcesAbove(floor, row, next, block.scratch);
    // In cells of the plain step.
    size_t cost = static_cast<size_t>(shortlisted) * states();
    auto* unfinished = reinterpret_cast<int64_t*>(block.scratch);
    size_t count = 0;
    for (int k = 0; k < stride(); k += kLanes) {
      const Vec best = hn::Max(Read(next + k), Read(row + k) + Read(heavy_->stay() + k));
      Write(best, next + k);
      const auto open =
          hn::RebindMask(kIndices, best < Splat(floor) + Read(heavy_->heaviest() + k));
      hn::StoreU(hn::Compress(hn::Iota(kIndices, k), open), kIndices, unfinished + count);
      count += hn::CountTrue(kIndices, open);
    }
    for (int index = 0; index < HeavyMoves::kRounds && count > 0; ++index) {
      cost += count * HeavyMoves::kPerRound * 10;
      count = TryHeavyMoves(index, floor, row, next, {unfinished, count});
    }
    for (size_t i = 0; i < count; ++i) next[unfinished[i]] = BestInto(row, unfinished[i]);
    cost += count * 2 * states();
    block.backoff->Report(cost < tiles_.cells(), 1);
  }

  // Keeps in `targets` those that are still not done, and returns their number.
  size_t TryHeavyMoves(int index, double floor, const double* row, double* next,
                       std::span<int64_t> targets) const {
    size_t count = 0;
    for (const int64_t target : targets) {
      const HeavyMoves::Round& round = heavy_->round(index, target);
      double best = next[target];
#pragma GCC unroll 8
      for (int i = 0; i < HeavyMoves::kPerRound; ++i) {
        best = std::max(best, row[round.sources[i]] + round.log_weights[i]);
      }
      next[target] = best;
      targets[count] = target;
      count += best < floor + round.rest;
    }
    return count;
  }

  Tiles tiles_;
  // Per tile: [source][target] and [target][source].
  AlignedDoubles by_source_;
  AlignedDoubles by_target_;
  std::optional<HeavyMoves> heavy_;
};

std::unique_ptr<const Transitions> MakeTiled(const Columns& columns) {
  return std::make_unique<Tiled>(columns);
}

}  // namespace viterbi::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace viterbi::engine {

HWY_EXPORT(MakeTiled);

std::unique_ptr<const Transitions> MakeTiled(const Columns& columns) {
  return HWY_DYNAMIC_DISPATCH(MakeTiled)(columns);
}

}  // namespace viterbi::engine
#endif
