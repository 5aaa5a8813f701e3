#include <algorithm>
#include <cmath>
#include <cstring>

#include "server/engine/transitions/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/engine/transitions/small.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "server/engine/transitions/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace viterbi::engine::HWY_NAMESPACE {

// With few states a step is bound by latency, and finding predecessors on the way costs little.
template <int kCapacity>
class Small : public FixedTransitions {
 public:
  explicit Small(const IncomingEdges& incoming)
      : FixedTransitions(incoming.states()),
        by_source_(states() * kStride, kImpossible),
        tagged_(states() * kCapacity, kImpossible) {
    for (int target = 0; target < states(); ++target) {
      for (size_t i = incoming.starts[target]; i < incoming.starts[target + 1]; ++i) {
        const double weight = incoming.log_weights[i];
        by_source_[incoming.sources[i] * kStride + target] = weight;
        tagged_[target * kCapacity + incoming.sources[i]] = Tagged(weight, incoming.sources[i]);
        tags_fit_ &= std::abs(weight) < kLargestTaggedWeight;
      }
    }
    traits_ = {.bytes = sizeof(*this) + BytesOf(by_source_, tagged_),
               .back_pointer_bytes = Records::kBytes,
               .row_record_bytes = states() * sizeof(double),
               .step_nanos = 4 + 1.5 * states(),
               .predecessor_nanos = 1,
               .has_lanes = tags_fit_};
  }

  Progress Advance(const StepBlock& block) const override {
    // Up to 4 states, scalars are quicker than the shuffles that a vector of states needs.
    if constexpr (kCapacity <= 4) {
      if (tags_fit_ && AdvanceScalars(block)) return {block.steps};
    }
    return AdvanceAcrossStates(block);
  }

  bool AdvanceLanes(const LaneBlock& block) const override {
    // The records, as [word][stretch].
    HWY_ALIGN uint64_t
        words[std::min(kMaxLaneBlockSteps * kCapacity, kMaxLaneBlockScores) * kGroup];
    for (int lane = 0; lane < kGroup; lane += kLanes) {
      if (!RunLanes(block, lane, words + lane)) return false;
    }
    const size_t step_bytes =
        block.record == Record::kRow ? states() * sizeof(double) : Records::kBytes;
    const size_t word_count = (block.steps * step_bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t);
    for (int lane = 0; lane < kGroup; ++lane) {
      std::byte* to = block.records + lane * block.stretch_steps * step_bytes;
#pragma GCC unroll 4
      for (size_t i = 0; i < word_count; ++i) {
        std::memcpy(to + i * sizeof(uint64_t), &words[i * kGroup + lane], sizeof(uint64_t));
      }
    }
    return true;
  }

  Traced Trace(const std::byte* records, int64_t steps, StateId last,
               StateId* path) const override {
    return Records::Trace(records, steps, last, path);
  }

  int64_t StepBack(const std::byte* records, int64_t steps,
                   std::span<StateId> states) const override {
    return Records::StepBack(records, steps, states);
  }

  void FindPredecessors(const double* row, StateId target, double max_loss,
                        std::vector<Predecessor>& predecessors) const override {
    const auto score = [&](int source) {
      return row[source] + by_source_[source * kStride + target];
    };
    double best = kImpossible;
    for (int source = 0; source < states(); ++source) best = std::max(best, score(source));
    for (int source = 0; source < states(); ++source) {
      if (best - score(source) <= max_loss) predecessors.push_back({source, best - score(source)});
    }
  }

  int64_t CountSoleStays(const double* rows, int64_t steps, StateId state,
                         double max_loss) const override {
    const int count = states();
    const double stay = by_source_[state * kStride + state];
    for (int64_t stays = 0; stays < steps; ++stays) {
      const double* row = rows + (steps - 1 - stays) * count;
      const double own = row[state] + stay;
      int predecessors = 0;
      for (int source = 0; source < count; ++source) {
        predecessors += !(own - (row[source] + by_source_[source * kStride + state]) > max_loss);
      }
      if (predecessors > 1 || row[state] < -kFarGap) return stays;
    }
    return steps;
  }

  void ListIncoming(StateId target, std::vector<Edge>& edges) const override {
    for (int source = 0; source < states(); ++source) {
      const double weight = by_source_[source * kStride + target];
      if (weight != kImpossible) edges.push_back({source, target, weight});
    }
  }

 private:
  using Records = SmallRecords<kCapacity>;
  using Unit = typename Records::Type;
  static constexpr int kUnitsPerStep = Records::kBytes / sizeof(Unit);
  static constexpr int kStride = Padded(kCapacity);

  HWY_INLINE bool RunLanes(const LaneBlock block, int first_lane, uint64_t* words) const {
    const int count = states();
    Lanes<kCapacity, Doubles> lanes(count, tagged_.data(), block.rows + first_lane, kGroup);
    const double* scores = block.scores + first_lane;
    const bool keeps_rows = block.record == Record::kRow;
    HWY_ALIGN uint64_t unwanted[kUnitsPerStep * kGroup];
    auto packed = hn::Zero(kWords);
    for (size_t step = 0; step < static_cast<size_t>(block.steps);
         ++step, scores += count * kGroup) {
      if (keeps_rows)
        lanes.StoreRows(reinterpret_cast<double*>(words) + step * count * kGroup, kGroup);
      uint64_t* to =
          keeps_rows ? unwanted : words + step * Records::kBytes / sizeof(uint64_t) * kGroup;
      if constexpr (kCapacity <= 8) {
        constexpr int kBits = 8 * Records::kBytes;
        packed =
            hn::Or(hn::ShiftRight<kBits>(packed), hn::ShiftLeft<64 - kBits>(lanes.Step(scores)));
        hn::Store(packed, kWords, to);
      } else {
        lanes.Step(scores, to);
      }
      if (step % kLaneRunSteps == kLaneRunSteps - 1) lanes.Level();
    }
    if (block.steps % kLaneRunSteps != 0) {
      lanes.Level();
      // Records enter a word from the top.
      const size_t bytes = block.steps * Records::kBytes;
      if (const int filled = bytes % sizeof(uint64_t); filled > 0) {
        hn::Store(hn::ShiftRightSame(packed, 64 - 8 * filled), kWords,
                  words + bytes / sizeof(uint64_t) * kGroup);
      }
    }
    return lanes.Finish(block.rows + first_lane, block.totals + first_lane);
  }

  // Takes scores of any size, so only this can meet a far predecessor.
  Progress AdvanceAcrossStates(const StepBlock& block) const {
    constexpr int kVectors = kStride / kLanes;
    const int count = states();
    double* row = block.row;
    constexpr int kVectorsPerUnit = kGroup / kLanes;
    const auto lane_shifts = hn::ShiftLeft < Records::kBits == 4 ? 2 : 3 > (hn::Iota(kWords, 0));
    const Adder<Doubles> add;
    for (int step = 0; step < block.steps; ++step) {
      Vec best[kVectors];
      hn::Vec<Words> from[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) best[v] = Splat(kImpossible), from[v] = hn::Zero(kWords);
      for (int source = 0; source < count; ++source) {
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) {
          const Vec score =
              add(Read(&by_source_[source * kStride + v * kLanes]), Splat(row[source]));
          from[v] = hn::IfThenElse(hn::RebindMask(kWords, score > best[v]), hn::Set(kWords, source),
                                   from[v]);
          best[v] = hn::Max(best[v], score);
        }
      }
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        const Mask far = best[v] < Splat(-kFarGap);
        from[v] = hn::Or(from[v], hn::IfThenElseZero(hn::RebindMask(kWords, far),
                                                     hn::Set(kWords, Records::kFar)));
      }
      if (block.record == Record::kRow) {
        std::copy_n(row, count, reinterpret_cast<double*>(block.records) + step * count);
      } else {
#pragma GCC unroll 4
        for (int unit = 0; unit < kUnitsPerStep; ++unit) {
          auto bits = hn::Zero(kWords);
#pragma GCC unroll 4
          for (int v = 0; v < kVectorsPerUnit; ++v) {
            bits = hn::Or(bits, hn::ShiftLeftSame(from[unit * kVectorsPerUnit + v] << lane_shifts,
                                                  v * kLanes * Records::kBits));
          }
          reinterpret_cast<Unit*>(block.records)[step * kUnitsPerStep + unit] =
              hn::GetLane(hn::SumOfLanes(kWords, bits));
        }
      }
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) Write(best[v], row + v * kLanes);
      const RowOutcome outcome =
          AddScores(block.scores + step * kStride, kStride, row, *block.total);
      if (HWY_UNLIKELY(outcome != RowOutcome::kAlive)) {
        return {step + (outcome == RowOutcome::kComeback), outcome};
      }
      if (block.leaders) block.leaders[step] = LeaderOf(row);
    }
    return {block.steps};
  }

  bool AdvanceScalars(const StepBlock block) const {
    Lanes<kCapacity, hn::CappedTag<double, 1>> lane(states(), tagged_.data(), block.row, 1);
    const bool keeps_rows = block.record == Record::kRow;
    for (int step = 0; step < block.steps; ++step) {
      if (keeps_rows) lane.StoreRows(reinterpret_cast<double*>(block.records) + step * states(), 1);
      const Unit record = hn::GetLane(lane.Step(block.scores + step * kStride));
      if (!keeps_rows) reinterpret_cast<Unit*>(block.records)[step] = record;
      if (block.leaders) block.leaders[step] = hn::GetLane(lane.Leader());
      if (step % 32 == 31) lane.Level();
    }
    lane.Level();
    double total = 0;
    if (!lane.Finish(block.row, &total)) return false;
    block.total->Add(total);
    return true;
  }

  // [source][padded target]
  AlignedDoubles by_source_;
  AlignedDoubles tagged_;
  bool tags_fit_ = true;
};

template <int kCapacity = 2>
std::unique_ptr<FixedTransitions> MakeSmallest(const IncomingEdges& incoming) {
  if constexpr (kCapacity < kMaxSmallStates) {
    if (incoming.states() > kCapacity)
      return MakeSmallest<kCapacity + (kCapacity < 8 ? 1 : 4)>(incoming);
  }
  return std::make_unique<Small<kCapacity>>(incoming);
}

std::unique_ptr<FixedTransitions> MakeSmall(const IncomingEdges& incoming) {
  return MakeSmallest(incoming);
}

}  // namespace viterbi::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace viterbi::engine {

HWY_EXPORT(MakeSmall);

std::unique_ptr<FixedTransitions> MakeSmall(const IncomingEdges& incoming) {
  return HWY_DYNAMIC_DISPATCH(MakeSmall)(incoming);
}

}  // namespace viterbi::engine
#endif
