#include <algorithm>

#include "server/engine/transitions/kernels.h"
#include "server/engine/transitions/vector_cover.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/engine/transitions/sparse.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "server/engine/transitions/row_kernel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace viterbi::engine::HWY_NAMESPACE {

class Sparse : public RowKernel<Sparse> {
 public:
  explicit Sparse(const Columns& columns)
      : RowKernel(columns.states()), columns_(columns), cover_(columns) {}

  size_t bytes() const override {
    return sizeof(*this) + cover_.bytes() +
           BytesOf(columns_.starts, columns_.sources, columns_.log_weights);
  }
  double step_nanos() const override {
    return 20 + 0.1 * states() + 0.45 * cover_.sources.size() + 0.6 * cover_.leftovers.size();
  }
  double predecessor_nanos() const override { return 4 + 0.7 * columns_.sources.size() / states(); }

  HWY_INLINE void MaxStep(const double* HWY_RESTRICT row, double* HWY_RESTRICT next,
                          const StepBlock& /*block*/) const {
    constexpr int kVectors = kGroup / kLanes;
    const StateId* source = cover_.sources.data();
    const double* weights = cover_.log_weights.data();
    double* to = next;
    for (const VectorCover::Group group : cover_.groups) {
      Vec best[kVectors];
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) best[v] = Splat(kImpossible);
      for (const StateId* end = source + group.diagonals; source != end; ++source) {
#pragma GCC unroll 8
        for (int v = 0; v < kVectors; ++v, weights += kLanes) {
          best[v] = hn::Max(best[v], Read(row + *source + v * kLanes) + Read(weights));
        }
      }
      for (const StateId* end = source + group.fans; source != end; ++source) {
#pragma GCC unroll 8
        for (int v = 0; v < kVectors; ++v, weights += kLanes) {
          best[v] = hn::Max(best[v], Splat(row[*source]) + Read(weights));
        }
      }
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v, to += kLanes) Write(best[v], to);
    }
    for (const Edge& move : cover_.leftovers) {
      next[move.target] = std::max(next[move.target], row[move.source] + move.log_weight);
    }
  }

  HWY_INLINE StateId BestPredecessor(const double* row, StateId target) const {
    double best = kImpossible;
    StateId from = 0;
    for (size_t i = columns_.starts[target]; i < columns_.starts[target + 1]; ++i) {
      const double score = ScoreOf(row, i);
      // Arithmetic, since a branch here is unpredictable.
      from += (columns_.sources[i] - from) & -static_cast<StateId>(score > best);
      best = std::max(best, score);
    }
    return from;
  }

  void FindRivals(const double* row, StateId target, double max_loss,
                  std::vector<Rival>& rivals) const override {
    const size_t first = columns_.starts[target], end = columns_.starts[target + 1];
    double best = kImpossible;
    for (size_t i = first; i < end; ++i) best = std::max(best, ScoreOf(row, i));
    for (size_t i = first; i < end; ++i) {
      const double loss = best - ScoreOf(row, i);
      if (loss <= max_loss) rivals.push_back({columns_.sources[i], loss});
    }
  }

  void ListIncoming(StateId target, std::vector<Edge>& edges) const override {
    for (size_t i = columns_.starts[target]; i < columns_.starts[target + 1]; ++i) {
      edges.push_back({columns_.sources[i], target, columns_.log_weights[i]});
    }
  }

 private:
  double ScoreOf(const double* row, size_t move) const {
    return row[columns_.sources[move]] + columns_.log_weights[move];
  }

  Columns columns_;
  VectorCover cover_;
};

std::unique_ptr<const Transitions> MakeSparse(const Columns& columns) {
  return std::make_unique<Sparse>(columns);
}

}  // namespace viterbi::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace viterbi::engine {

HWY_EXPORT(MakeSparse);

std::unique_ptr<const Transitions> MakeSparse(const Columns& columns) {
  return HWY_DYNAMIC_DISPATCH(MakeSparse)(columns);
}

}  // namespace viterbi::engine
#endif
