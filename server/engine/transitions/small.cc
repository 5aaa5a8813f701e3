#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "server/engine/transitions/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/engine/transitions/small.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "server/engine/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace viterbi::engine::HWY_NAMESPACE {

// A kAncestry record is a word with the predecessor of state j in bits 4j to 4j + 3.
constexpr int kBitsPerState = 4;

HWY_INLINE StateId PredecessorIn(uint64_t word, StateId state) {
  return (word >> (kBitsPerState * state)) & (kMaxSmallStates - 1);
}

// One step of a sequence in each lane. `row` and `scores` hold `states` vectors, the latter
// `score_stride` apart, and `weights` is [target][source]. Returns each lane's leading score.
template <int kCapacity, class D>
HWY_INLINE hn::Vec<D> StepLanes(D d, int states, const double* HWY_RESTRICT weights,
                                const double* HWY_RESTRICT scores, int score_stride,
                                hn::Vec<D>* HWY_RESTRICT row, uint64_t* HWY_RESTRICT words) {
  const hn::RebindToUnsigned<D> du;
  hn::Vec<D> next[kCapacity];
  auto word = hn::Zero(du);
  auto leader = hn::Set(d, kImpossible);
#pragma GCC unroll 8
  for (int target = states - 1; target >= 0; --target) {
    auto best = row[0] + hn::Set(d, weights[target * states]);
    auto from = hn::Zero(du);
#pragma GCC unroll 16
    for (int source = 1; source < states; ++source) {
      const auto score = row[source] + hn::Set(d, weights[target * states + source]);
      from = hn::IfThenElse(hn::RebindMask(du, score > best), hn::Set(du, source), from);
      best = hn::Max(best, score);
    }
    word = hn::Or(hn::ShiftLeft<kBitsPerState>(word), from);
    next[target] = best + hn::LoadU(d, scores + target * score_stride);
    leader = target == states - 1 ? next[target] : hn::Max(leader, next[target]);
  }
#pragma GCC unroll 16
  for (int state = 0; state < states; ++state) row[state] = next[state] - leader;
  hn::StoreU(word, du, words);
  return leader;
}

// With few states a step is bound by latency, and finding predecessors on the way costs little.
class Small : public Transitions {
 public:
  explicit Small(const Columns& columns)
      : Transitions(columns.states()),
        by_source_(states() * Padded(states()), kImpossible),
        by_target_(states() * states(), kImpossible) {
    for (int target = 0; target < states(); ++target) {
      for (size_t i = columns.starts[target]; i < columns.starts[target + 1]; ++i) {
        by_source_[columns.sources[i] * Padded(states()) + target] = columns.log_weights[i];
        by_target_[target * states() + columns.sources[i]] = columns.log_weights[i];
      }
    }
  }

  size_t bytes() const override { return sizeof(*this) + BytesOf(by_source_, by_target_); }
  size_t record_bytes(Record record) const override {
    return record == Record::kRow ? states() * sizeof(double) : sizeof(uint64_t);
  }
  double step_nanos() const override { return 4 + states(); }
  double predecessor_nanos() const override { return 1; }

  int Advance(const StepBlock& block) const override {
    // Up to 4 states, scalars are quicker than the shuffles that a vector of states needs.
    if (states() == 2 && AdvanceScalars<2>(block)) return block.steps;
    if (states() == 3 && AdvanceScalars<3>(block)) return block.steps;
    if (states() == 4 && AdvanceScalars<4>(block)) return block.steps;
    return states() <= kGroup ? AdvanceVectors<kGroup>(block) : AdvanceVectors<2 * kGroup>(block);
  }

  bool has_stretches() const override { return true; }

  bool AdvanceStretches(const StretchBlock& block) const override {
    switch (states()) {
      case 2:
        return AdvanceLanes<2>(block);
      case 3:
        return AdvanceLanes<3>(block);
      case 4:
        return AdvanceLanes<4>(block);
      case 5:
        return AdvanceLanes<5>(block);
      case 6:
        return AdvanceLanes<6>(block);
      case 7:
        return AdvanceLanes<7>(block);
      case 8:
        return AdvanceLanes<8>(block);
      default:
        return AdvanceLanes<0>(block);
    }
  }

  StateId Trace(const std::byte* records, int64_t steps, StateId last,
                StateId* path) const override {
    const auto* words = reinterpret_cast<const uint64_t*>(records);
    // Carrying the shift rather than the state makes the dependent chain two instructions.
    uint64_t shift = last * kBitsPerState;
#pragma GCC unroll 4
    for (int64_t step = steps - 1; step >= 0; --step) {
      path[step] = shift / kBitsPerState;
      shift = std::rotr(std::rotl(words[step], 2), shift) & ((kMaxSmallStates - 1) * kBitsPerState);
    }
    return shift / kBitsPerState;
  }

  int64_t StepBack(const std::byte* records, int64_t steps,
                   std::span<StateId> states) const override {
    const auto* words = reinterpret_cast<const uint64_t*>(records);
    uint64_t fields = 0, unmoved = 0;
    for (const StateId state : states) {
      fields |= uint64_t{kMaxSmallStates - 1} << (kBitsPerState * state);
      unmoved |= static_cast<uint64_t>(state) << (kBitsPerState * state);
    }
    // Paths that stay apart for long mostly stay put, so such steps are skipped at a glance.
    int64_t step = steps - 1;
    while (step > 0 && (words[step] & fields) == unmoved) --step;
    for (StateId& state : states) state = PredecessorIn(words[step], state);
    return steps - step;
  }

  void FindRivals(const double* row, StateId target, double max_loss,
                  std::vector<Rival>& rivals) const override {
    const double* weights = &by_target_[target * states()];
    double best = kImpossible;
    for (int source = 0; source < states(); ++source) {
      best = std::max(best, row[source] + weights[source]);
    }
    for (int source = 0; source < states(); ++source) {
      const double loss = best - (row[source] + weights[source]);
      if (loss <= max_loss) rivals.push_back({source, loss});
    }
  }

  void ListIncoming(StateId target, std::vector<Edge>& edges) const override {
    for (int source = 0; source < states(); ++source) {
      const double weight = by_target_[target * states() + source];
      if (weight != kImpossible) edges.push_back({source, target, weight});
    }
  }

 private:
  // Vectors across states.
  template <int kStride>
  int AdvanceVectors(const StepBlock& block) const {
    constexpr int kVectors = kStride / kLanes;
    const int count = states();
    double* row = block.row;
    const auto lane_shifts = hn::ShiftLeft<2>(hn::Iota(kWords, 0));
    for (int step = 0; step < block.steps; ++step) {
      Vec best[kVectors];
      hn::Vec<Words> from[kVectors];
      for (int v = 0; v < kVectors; ++v) best[v] = Splat(kImpossible), from[v] = hn::Zero(kWords);
      for (int source = 0; source < count; ++source) {
#pragma GCC unroll 16
        for (int v = 0; v < kVectors; ++v) {
          const Vec score = Splat(row[source]) + Read(&by_source_[source * kStride + v * kLanes]);
          from[v] = hn::IfThenElse(hn::RebindMask(kWords, score > best[v]), hn::Set(kWords, source),
                                   from[v]);
          best[v] = hn::Max(best[v], score);
        }
      }
      auto word = hn::Zero(kWords);
#pragma GCC unroll 16
      for (int v = 0; v < kVectors; ++v) {
        word = hn::Or(word, hn::ShiftLeftSame(from[v] << lane_shifts, v * kLanes * kBitsPerState));
      }
      if (block.record == Record::kRow) {
        std::copy_n(row, count, reinterpret_cast<double*>(block.records) + step * count);
      } else {
        reinterpret_cast<uint64_t*>(block.records)[step] =
            hn::GetLane(hn::SumOfLanes(kWords, word));
      }
#pragma GCC unroll 16
      for (int v = 0; v < kVectors; ++v) Write(best[v], row + v * kLanes);
      if (!AddScores(block.scores + step * kStride, kStride, row, *block.total)) return step;
    }
    return block.steps;
  }

  // Runs kStates (0: any number of) vectors of `d` through `steps` steps whose scores lie
  // `step_stride` apart, and a state's `state_stride`. Rows and records keep lanes side by side,
  // with `state_stride` entries to a state. False, with `rows` untouched, if the sum of the
  // leading scores might not be exact.
  template <int kStates, class D>
  HWY_INLINE bool RunLanes(D d, const double* scores, int step_stride, int state_stride, int steps,
                           double* rows, double* totals, Record record, std::byte* records) const {
    constexpr int kCapacity = kStates == 0 ? kMaxSmallStates : kStates;
    const int count = kStates == 0 ? states() : kStates;
    const double* weights = by_target_.data();
    hn::Vec<D> row[kCapacity] = {};
#pragma GCC unroll 16
    for (int k = 0; k < count; ++k) row[k] = hn::LoadU(d, rows + k * state_stride);
    auto total = hn::Zero(d), size = hn::Zero(d);
    uint64_t unwanted[kGroup];
    for (int step = 0; step < steps; ++step) {
      uint64_t* words = reinterpret_cast<uint64_t*>(records) + step * state_stride;
      if (record == Record::kRow) {
        double* to = reinterpret_cast<double*>(records) + step * count * state_stride;
#pragma GCC unroll 16
        for (int k = 0; k < count; ++k) hn::StoreU(row[k], d, to + k * state_stride);
        words = unwanted;
      }
      const auto leader = StepLanes<kCapacity>(d, count, weights, scores + step * step_stride,
                                               state_stride, row, words);
      total = total + leader;
      size = size + hn::Abs(leader);
    }
    if (!hn::AllTrue(d, size <= hn::Set(d, kOrdinaryScore))) return false;
#pragma GCC unroll 16
    for (int k = 0; k < count; ++k) hn::StoreU(row[k], d, rows + k * state_stride);
    hn::StoreU(total, d, totals);
    return true;
  }

  template <int kStates>
  bool AdvanceScalars(const StepBlock& block) const {
    double total = 0;
    if (!RunLanes<kStates>(hn::CappedTag<double, 1>(), block.scores, kGroup, 1, block.steps,
                           block.row, &total, block.record, block.records)) {
      return false;
    }
    block.total->Add(total);
    return true;
  }

  // Vectors across stretches.
  template <int kStates>
  bool AdvanceLanes(const StretchBlock& block) const {
    HWY_ALIGN uint64_t side_by_side[kMaxStretchBlockSteps * kMaxSmallStates * kGroup];
    for (int lane = 0; lane < kGroup; lane += kLanes) {
      if (!RunLanes<kStates>(kDoubles, block.scores + lane, states() * kGroup, kGroup, block.steps,
                             block.rows + lane, block.totals + lane, block.record,
                             reinterpret_cast<std::byte*>(side_by_side + lane))) {
        return false;
      }
    }
    const size_t step_bytes = record_bytes(block.record);
    const int words = block.steps * step_bytes / sizeof(uint64_t);
    for (int lane = 0; lane < kGroup; ++lane) {
      std::byte* to = block.records + lane * block.stretch_steps * step_bytes;
#pragma GCC unroll 8
      for (int i = 0; i < words; ++i) {
        std::memcpy(to + i * sizeof(uint64_t), &side_by_side[i * kGroup + lane], sizeof(uint64_t));
      }
    }
    return true;
  }

  // [source][padded target]
  AlignedDoubles by_source_;
  // [target][source]
  AlignedDoubles by_target_;
};

std::unique_ptr<const Transitions> MakeSmall(const Columns& columns) {
  return std::make_unique<Small>(columns);
}

}  // namespace viterbi::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace viterbi::engine {

HWY_EXPORT(MakeSmall);

std::unique_ptr<const Transitions> MakeSmall(const Columns& columns) {
  return HWY_DYNAMIC_DISPATCH(MakeSmall)(columns);
}

}  // namespace viterbi::engine
#endif
