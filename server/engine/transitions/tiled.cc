#include <algorithm>
#include <optional>

#include "server/engine/transitions/heavy_moves.h"
#include "server/engine/transitions/kernels.h"
#include "server/engine/transitions/margins.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/engine/transitions/tiled.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "server/engine/transitions/row_kernel-inl.h"
#include "server/engine/transitions/tiled_matrix-inl.h"

HWY_BEFORE_NAMESPACE();
namespace viterbi::engine::HWY_NAMESPACE {

// Margins are the cheaper test, and heavy moves the stronger.
constexpr int kMaxStatesForMargins = 128;

struct OneFloor {
  HWY_INLINE Vec operator()(size_t /*state*/) const { return Splat(floor); }
  double floor;
};

struct OwnFloors {
  HWY_INLINE Vec operator()(size_t state) const { return Read(floors + state); }
  const double* floors;
};

// Tries only the sources that can win. All pruning here is exact.
class Tiled : public RowKernel<Tiled> {
 public:
  explicit Tiled(const IncomingEdges& incoming)
      : RowKernel(incoming.states()), matrix_(incoming), stay_(stride(), kImpossible) {
    for (int state = 0; state < states(); ++state) {
      for (size_t i = incoming.starts[state]; i < incoming.starts[state + 1]; ++i) {
        if (incoming.sources[i] == state) stay_[state] = incoming.log_weights[i];
      }
    }
    // Pruning is for dense matrices. In a band, most targets are out of the best sources' reach.
    if (2 * matrix_.cells() > static_cast<size_t>(states()) * states()) {
      if (states() <= kMaxStatesForMargins) {
        margins_.emplace(incoming);
      } else {
        heavy_.emplace(incoming);
      }
    }
    traits_.bytes = sizeof(*this) + matrix_.bytes() + BytesOf(stay_) +
                    (margins_ ? margins_->bytes() : 0) + (heavy_ ? heavy_->bytes() : 0);
    traits_.scratch_bytes = Sources::ScratchBytes(stride());
    traits_.step_nanos = 20 + matrix_.cells() * kTiledCellNanos;
    traits_.predecessor_nanos = 10 + 0.1 * matrix_.cells() / stride();
  }

  HWY_INLINE void MaxStep(const double* row, const double* scores, double* next,
                          const StepBlock& block) const {
    if ((margins_ || heavy_) && block.backoff->ready()) {
      const size_t cells = margins_ ? StepByMargins(row, scores, next, block.scratch)
                                    : StepByHeavyMoves(row, scores, next, block.scratch);
      return block.backoff->Report(cells < matrix_.cells(), 1);
    }
    block.backoff->Waited(1);
    if (margins_)
      return matrix_.MaxOver(AllSources{static_cast<size_t>(states())}, row, scores, next);
    matrix_.MaxOver(Sources::Above(OneFloor{kImpossible}, row, stride(), block.scratch), row,
                    scores, next);
  }

  HWY_INLINE StateId BestPredecessor(const double* row, StateId target) const {
    const Vec best = Splat(matrix_.BestInto(row, target));
    const double* weights = matrix_.ColumnOf(target);
    for (const Tiles::Range& range : matrix_.RangesOf(target)) {
      for (int source = range.first; source < range.end; source += kLanes, weights += kLanes) {
        const Mask found = Read(row + source) + Read(weights) == best;
        if (Any(found)) return source + hn::FindFirstTrue(kDoubles, found);
      }
    }
    return 0;
  }

  void FindPredecessors(const double* row, StateId target, double max_loss,
                        std::vector<Predecessor>& predecessors) const override {
    const double best = matrix_.BestInto(row, target);
    const double* weights = matrix_.ColumnOf(target);
    for (const Tiles::Range& range : matrix_.RangesOf(target)) {
      for (int source = range.first; source < range.end; source += kLanes, weights += kLanes) {
        if (!Any(Splat(best) - (Read(row + source) + Read(weights)) <= Splat(max_loss))) continue;
        for (int i = 0; i < kLanes; ++i) {
          const double loss = best - (row[source + i] + weights[i]);
          if (loss <= max_loss) predecessors.push_back({source + i, loss});
        }
      }
    }
  }

  void ListIncoming(StateId target, std::vector<Edge>& edges) const override {
    const double* weight = matrix_.ColumnOf(target);
    for (const Tiles::Range& range : matrix_.RangesOf(target)) {
      for (int source = range.first; source < range.end; ++source, ++weight) {
        if (*weight != kImpossible) edges.push_back({source, target, *weight});
      }
    }
  }

 private:
  HWY_INLINE Vec WithStaying(const double* row, double* next, int k) const {
    const Vec best = hn::Max(Read(next + k), Read(row + k) + Read(&stay_[k]));
    Write(best, next + k);
    return best;
  }

  // Both pruned steps return their cost, in cells of the plain step.

  HWY_INLINE size_t StepByMargins(const double* row, const double* scores, double* next,
                                  std::byte* scratch) const {
    // Any leader will do, so this takes the one that needs no branch.
    Vec leaders = Splat(0), states = hn::Iota(kDoubles, 0);
    for (int k = 0; k < stride(); k += kLanes, states = states + Splat(kLanes)) {
      leaders = hn::IfThenElse(Read(row + k) == Splat(0), states, leaders);
    }
    const OwnFloors floors{margins_->floors(static_cast<StateId>(Largest(leaders)))};
    const Sources sources = Sources::Above(floors, row, stride(), scratch);
    matrix_.MaxOver(sources, row, scores, next);
    for (int k = 0; k < stride(); k += kLanes) WithStaying(row, next, k);
    return sources.count * stride() + 1000;
  }

  // A cheap threshold that only a few dozen states exceed: split the states into 8 or 16 subsets,
  // and take the lowest of their maxima.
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

  // The best few sources are tried against every target. No other source scores above `floor`, so
  // a target is done once its best so far reaches `floor` plus the weight of its heaviest untried
  // move. Rounding is monotonic, so the bound needs no margin.
  size_t StepByHeavyMoves(const double* row, const double* scores, double* next,
                          std::byte* scratch) const {
    const double floor = ShortlistFloor(row);
    const Sources shortlist = Sources::Above(OneFloor{floor}, row, stride(), scratch);
    matrix_.MaxOver(shortlist, row, scores, next);
    size_t cells = shortlist.count * stride();

    auto* unfinished = reinterpret_cast<uint32_t*>(scratch);
    size_t count = 0;
    for (int k = 0; k < stride(); k += kLanes) {
      const Mask may_gain = WithStaying(row, next, k) < Splat(floor) + Read(heavy_->heaviest() + k);
      count += ListLanes(hn::And(may_gain, Read(scores + k) > Splat(kImpossible)), k,
                         unfinished + count);
    }
    for (int index = 0; index < HeavyMoves::kRounds && count > 0; ++index) {
      cells += count * HeavyMoves::kPerRound * 12;
      count = heavy_->Try(index, floor, row, next, {unfinished, count});
    }
    for (size_t i = 0; i < count; ++i) next[unfinished[i]] = matrix_.BestInto(row, unfinished[i]);
    return cells + count * 2 * stride();
  }

  TiledMatrix matrix_;
  // Each state's weight of staying where it is. Sticky models prune well only with this apart.
  AlignedDoubles stay_;
  std::optional<Margins> margins_;
  std::optional<HeavyMoves> heavy_;
};

std::unique_ptr<FixedTransitions> MakeTiled(const IncomingEdges& incoming) {
  return std::make_unique<Tiled>(incoming);
}

}  // namespace viterbi::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace viterbi::engine {

HWY_EXPORT(MakeTiled);

std::unique_ptr<FixedTransitions> MakeTiled(const IncomingEdges& incoming) {
  return HWY_DYNAMIC_DISPATCH(MakeTiled)(incoming);
}

}  // namespace viterbi::engine
#endif
