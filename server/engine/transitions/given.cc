#include "server/engine/transitions/given.h"

#include <algorithm>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/engine/transitions/given.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "server/engine/numeric/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace viterbi::engine::HWY_NAMESPACE {

constexpr Domain kGivenLogs{kImpossible, kLogWeightLimit, false,
                            "a log weight of at most 1e9, with -Infinity for impossible",
                            /*may_be_missing=*/false};
constexpr Domain kGivenWeights{0, std::numeric_limits<double>::max(), false,
                               "finite and not negative", /*may_be_missing=*/false};

// Turns a step's data into table[source][padded target]: log weights on the grid.
void ToLogWeights(const double* given, int states, bool logs, double* table) {
  for (int source = 0; source < states; ++source, given += states) {
    for (int first = 0; first < Padded(states); first += kLanes, table += kLanes) {
      const Vec weights = logs ? Read(given + first) : LogOf(Read(given + first));
      const Mask possible = hn::And(hn::FirstN(kDoubles, std::max(states - first, 0)),
                                    weights > Splat(-kLogWeightLimit));
      Write(hn::IfThenElse(possible, ToGrid(weights), Splat(kImpossible)), table);
    }
  }
}

// Every weight needs an exponential anyway, so the sums are done in logs.
class GivenSum : public SumStep {
 public:
  GivenSum(int states, bool logs, Direction direction)
      : states_(states), logs_(logs), direction_(direction) {
    scratch_doubles = static_cast<size_t>(states + 1) * Padded(states);
    nanos = 50 + 2.0 * scratch_doubles;
  }

  double Apply(const double* step_data, const double* row, double* next,
               double* scratch) const override {
    const size_t states = states_, stride = Padded(states_);
    double* logs = scratch;
    double* table = scratch + stride;
    for (size_t k = 0; k < stride; k += kLanes) Write(LogsOfWeights(Read(row + k)), logs + k);
    ToLogWeights(step_data, states_, logs_, table);
    for (size_t i = 0; direction_ == Direction::kBackward && i < states; ++i) {
      for (size_t j = 0; j < i; ++j) std::swap(table[i * stride + j], table[j * stride + i]);
    }

    for (size_t first = 0; first < stride; first += kLanes) {
      const auto term = [&](size_t i)
                            HWY_ATTR { return Splat(logs[i]) + Read(table + i * stride + first); };
      Vec largest = Splat(kImpossible), sum = Splat(0);
      for (size_t i = 0; i < states; ++i) largest = hn::Max(largest, term(i));
      for (size_t i = 0; i < states; ++i) sum = sum + ExpOf(term(i) - largest);
      Write(largest + LogOf(sum), next + first);
    }
    const double scale = *std::max_element(next, next + stride);
    if (scale == kImpossible) return 0;
    for (size_t k = 0; k < stride; k += kLanes) {
      Write(WeightsOfLogs(Read(next + k) - Splat(scale)), next + k);
    }
    return scale;
  }

 private:
  int states_;
  bool logs_;
  Direction direction_;
};

// The weights are gone by the time of the way back. So a kBackPointers record holds real back
// pointers, and a kRow record holds the step's table after the row.
class Given : public Transitions {
 public:
  Given(int states, bool logs)
      : Transitions(states),
        stride_(Padded(states)),
        logs_(logs),
        forward_(states, logs, Direction::kForward),
        backward_(states, logs, Direction::kBackward) {
    const size_t row_and_table_bytes = (states + 1) * stride_ * sizeof(double);
    traits_ = {.bytes = sizeof(*this),
               .back_pointer_bytes = states * sizeof(StateId),
               .row_record_bytes = row_and_table_bytes,
               .scratch_bytes = row_and_table_bytes,
               .step_nanos = 20 + (logs ? 0.7 : 1.5) * states * stride_,
               .predecessor_nanos = 2 + 0.1 * states,
               .step_columns = states * states,
               .step_domain = logs ? kGivenLogs : kGivenWeights};
  }

  Progress Advance(const StepBlock& block) const override {
    for (int step = 0; step < block.steps; ++step) {
      std::byte* record = block.records + step * traits_.record_bytes(block.record);
      const bool keeps_row = block.record == Record::kRow;
      auto* before = reinterpret_cast<double*>(keeps_row ? record : block.scratch);
      std::copy_n(block.row, stride_, before);
      ToLogWeights(block.step_data + static_cast<size_t>(step) * traits_.step_columns, states(),
                   logs_, before + stride_);
      MaxStep(before, block.row, keeps_row ? nullptr : reinterpret_cast<StateId*>(record));
      const RowOutcome outcome =
          AddScores(block.scores + step * stride_, stride_, block.row, *block.total);
      if (outcome != RowOutcome::kAlive) {
        return {step + (outcome == RowOutcome::kComeback), outcome};
      }
      if (block.leaders) block.leaders[step] = LeaderOf(block.row);
    }
    return {block.steps};
  }

  Traced Trace(const std::byte* records, int64_t steps, StateId last,
               StateId* path) const override {
    std::optional<int64_t> far_step;
    for (int64_t step = steps - 1; step >= 0; --step) {
      path[step] = last;
      last = BackPointer(records, step, last);
      if (last & kFar) far_step = step - 1;
      last &= ~kFar;
    }
    return {last, far_step};
  }

  int64_t StepBack(const std::byte* records, int64_t steps,
                   std::span<StateId> states) const override {
    for (StateId& state : states) state = BackPointer(records, steps - 1, state) & ~kFar;
    return 1;
  }

  void FindPredecessors(const double* row, StateId target, double max_loss,
                        std::vector<Predecessor>& predecessors) const override {
    const auto score = [&](int source) {
      return row[source] + row[(source + 1) * stride_ + target];
    };
    double best = kImpossible;
    for (int source = 0; source < states(); ++source) best = std::max(best, score(source));
    for (int source = 0; source < states(); ++source) {
      if (best - score(source) <= max_loss) predecessors.push_back({source, best - score(source)});
    }
  }

  Sliced PrepareSum(Direction direction, const SumStep*& step) const override {
    step = direction == Direction::kForward ? &forward_ : &backward_;
    co_return;
  }

 private:
  // Marks a back pointer to a state that was far (grid.h).
  static constexpr StateId kFar = 1 << 30;

  StateId BackPointer(const std::byte* records, int64_t step, StateId state) const {
    return reinterpret_cast<const StateId*>(records)[step * states() + state];
  }

  // The table follows `row`.
  void MaxStep(const double* row, double* next, StateId* back_pointers) const {
    for (int first = 0; first < static_cast<int>(stride_); first += kLanes) {
      Vec best = Splat(kImpossible), from = Splat(0);
      for (int source = 0; source < states(); ++source) {
        const Vec score = Splat(row[source]) + Read(row + (source + 1) * stride_ + first);
        from = hn::IfThenElse(score > best, Splat(source), from);
        best = hn::Max(best, score);
      }
      Write(best, next + first);
      double sources[kLanes];
      Write(from, sources);
      for (int i = 0; back_pointers && i < std::min(kLanes, states() - first); ++i) {
        const auto source = static_cast<StateId>(sources[i]);
        back_pointers[first + i] = source | (row[source] < -kFarGap ? kFar : 0);
      }
    }
  }

  size_t stride_;
  bool logs_;
  GivenSum forward_;
  GivenSum backward_;
};

std::unique_ptr<const Transitions> MakeGivenTransitions(int states, bool logs) {
  return std::make_unique<Given>(states, logs);
}

}  // namespace viterbi::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace viterbi::engine {

HWY_EXPORT(MakeGivenTransitions);

std::unique_ptr<const Transitions> MakeGivenTransitions(int states, bool logs) {
  return HWY_DYNAMIC_DISPATCH(MakeGivenTransitions)(states, logs);
}

}  // namespace viterbi::engine
#endif
