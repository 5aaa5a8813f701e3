#include <algorithm>
#include <utility>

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
  explicit Sparse(const IncomingEdges& incoming)
      : RowKernel(incoming.states()), incoming_(incoming), cover_(incoming) {
    traits_.bytes = sizeof(*this) + cover_.bytes() +
                    BytesOf(incoming_.starts, incoming_.sources, incoming_.log_weights);
    traits_.scratch_bytes = (stride() + 2 * kBatch) * sizeof(double);
    traits_.predecessor_nanos = 4 + 0.7 * incoming_.sources.size() / states();
    traits_.step_nanos = 50 + 0.1 * states() + 0.6 * cover_.leftovers.size();
    for (const VectorCover::Batch batch : cover_.batches) {
      traits_.step_nanos += 1.8 * (batch.diagonals + batch.fans_per_group);
    }
  }

  HWY_INLINE void MaxStep(const double* HWY_RESTRICT row, const double* /*scores*/,
                          double* HWY_RESTRICT next, const StepBlock& block) const {
    constexpr int kPerGroup = kGroup / kLanes;
    constexpr int kVectors = kBatch / kLanes;
    // A diagonal may reach past either end of the row.
    auto* wide_row = reinterpret_cast<double*>(block.scratch);
    const int length = stride();
    for (int k = 0; k < kBatch; k += kLanes) {
      Write(Splat(kImpossible), wide_row + k);
      Write(Splat(kImpossible), wide_row + kBatch + length + k);
    }
    for (int k = 0; k < length; k += kLanes) Write(Read(row + k), wide_row + kBatch + k);

    const Adder<Doubles> add;
    const VectorCover::Term* terms = cover_.terms.data();
    const double* weights = cover_.log_weights.data();
    double* to = next;
    const double* end = next + length;
    for (const VectorCover::Batch batch : cover_.batches) {
      Vec best[kVectors];
#pragma GCC unroll 16
      for (int v = 0; v < kVectors; ++v) best[v] = Splat(kImpossible);
      for (int i = 0; i < batch.diagonals; ++i, ++terms) {
        const double* sources = wide_row + terms->source();
        const double* own = weights + terms->weights();
#pragma GCC unroll 16
        for (int v = 0; v < kVectors; ++v) {
          best[v] = hn::Max(best[v], add(Read(sources + v * kLanes), Read(own + v * kLanes)));
        }
      }
      for (int i = 0; i < batch.fans_per_group; ++i, terms += VectorCover::kBatchGroups) {
#pragma GCC unroll 16
        for (int v = 0; v < kVectors; ++v) {
          const VectorCover::Term term = terms[v / kPerGroup];
          const Vec own = Read(weights + term.weights() + v % kPerGroup * kLanes);
          best[v] = hn::Max(best[v], add(Splat(wide_row[term.source()]), own));
        }
      }
#pragma GCC unroll 16
      for (int v = 0; v < kVectors; ++v) {
        if (to != end) Write(best[v], std::exchange(to, to + kLanes));
      }
    }
    for (const Edge& move : cover_.leftovers) {
      next[move.target] = std::max(next[move.target], row[move.source] + move.log_weight);
    }
  }

  HWY_INLINE StateId BestPredecessor(const double* row, StateId target) const {
    double best = kImpossible;
    StateId from = 0;
    for (size_t i = incoming_.starts[target]; i < incoming_.starts[target + 1]; ++i) {
      const double score = ScoreOf(row, i);
      // Arithmetic, since a branch here is unpredictable.
      from += (incoming_.sources[i] - from) & -static_cast<StateId>(score > best);
      best = std::max(best, score);
    }
    return from;
  }

  void FindPredecessors(const double* row, StateId target, double max_loss,
                        std::vector<Predecessor>& predecessors) const override {
    const size_t first = incoming_.starts[target], end = incoming_.starts[target + 1];
    double best = kImpossible;
    for (size_t i = first; i < end; ++i) best = std::max(best, ScoreOf(row, i));
    for (size_t i = first; i < end; ++i) {
      const double loss = best - ScoreOf(row, i);
      if (loss <= max_loss) predecessors.push_back({incoming_.sources[i], loss});
    }
  }

  void ListIncoming(StateId target, std::vector<Edge>& edges) const override {
    for (size_t i = incoming_.starts[target]; i < incoming_.starts[target + 1]; ++i) {
      edges.push_back({incoming_.sources[i], target, incoming_.log_weights[i]});
    }
  }

 private:
  static constexpr int kBatch = VectorCover::kBatch;

  double ScoreOf(const double* row, size_t move) const {
    return row[incoming_.sources[move]] + incoming_.log_weights[move];
  }

  IncomingEdges incoming_;
  VectorCover cover_;
};

std::unique_ptr<FixedTransitions> MakeSparse(const IncomingEdges& incoming) {
  return std::make_unique<Sparse>(incoming);
}

}  // namespace viterbi::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace viterbi::engine {

HWY_EXPORT(MakeSparse);

std::unique_ptr<FixedTransitions> MakeSparse(const IncomingEdges& incoming) {
  return HWY_DYNAMIC_DISPATCH(MakeSparse)(incoming);
}

}  // namespace viterbi::engine
#endif
