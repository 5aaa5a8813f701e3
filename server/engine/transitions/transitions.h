#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "server/base/sliced.h"
#include "server/engine/emissions/emitter.h"
#include "server/engine/numeric/backoff.h"
#include "server/engine/numeric/grid.h"
#include "server/engine/numeric/types.h"

namespace viterbi::engine {

struct Edge {
  StateId source;
  StateId target;
  double log_weight;
};

// What a step leaves behind for the way back.
enum class Record {
  // Whatever the kernel needs to find each state's best predecessor.
  kBackPointers,
  // The row before the step, from which lesser predecessors can be found too.
  kRow,
};

// Consecutive steps of one sequence.
struct StepBlock {
  // [step][padded state]
  const double* scores;
  // [step][Traits::step_columns], and then a group of zeros.
  const double* step_data;
  int steps;
  // In: the row before the block. Out: its last row. A row's largest entry is 0.
  double* row;
  // Gains what is taken out of the rows.
  ExactSum* total;
  Record record;
  std::byte* records;
  // Aligned, of Traits::scratch_bytes.
  std::byte* scratch;
  Backoff* backoff;
  // If given, gets the state that leads at each step; of equals, the lowest.
  StateId* leaders;
};

// A LaneBlock is a whole number of runs, unless it ends its sequences and keeps kBackPointers. Its
// records need room for whole runs even then.
inline constexpr int kLaneRunSteps = 8;
inline constexpr int kMaxLaneBlockSteps = 64;
// Its steps times the states.
inline constexpr int kMaxLaneBlockScores = 256;

// Consecutive steps of each of kGroup stretches of a sequence, one stretch to a lane.
struct LaneBlock {
  // [step][state][kGroup]
  const double* scores;
  int steps;
  // [state][kGroup], in and out.
  double* rows;
  // [kGroup]: set to what is taken out of each stretch's rows.
  double* totals;
  Record record;
  // The first stretch's. Each next one's lie `stretch_steps` records further on.
  std::byte* records;
  int64_t stretch_steps;
};

// How far a StepBlock got. A comeback's step is done, and a dead one is not.
struct Progress {
  int steps;
  RowOutcome outcome = RowOutcome::kAlive;
};

// What a trace finds beside the path.
struct Traced {
  // The state before the path's first step.
  StateId before = 0;
  // The first step at which the path is far (grid.h), counting from `before` as -1.
  std::optional<int64_t> far_step = std::nullopt;
};

// A predecessor, and how much less a path through it scores than one through the best.
struct Predecessor {
  StateId source;
  double loss;
};

enum class Direction { kForward, kBackward };

// One step of the forward or the backward algorithm, on padded rows of weights (weight_rows.h):
//
//   forward:   next[j] = the sum over i of row[i] weight[i][j]
//   backward:  next[i] = the sum over j of weight[i][j] row[j]
class SumStep {
 public:
  virtual ~SumStep() = default;

  // `step_data` is the later step's, and a group more may be read. Returns the log of a factor that
  // it left out of `next`.
  virtual double Apply(const double* step_data, const double* row, double* next,
                       double* scratch) const = 0;

  // What Apply needs, and a rough cost.
  size_t scratch_doubles = 0;
  double nanos = 0;
};

// A kernel: the weights of moving between states, and the recurrences over them. The max step is
//
//   row[t][j] = scores[t][j] + max over i of (row[t-1][i] + log_weight[i][j])
//
// Kernels differ in speed alone: all give the same rows, and break ties for the lowest source. Any
// number of threads may share one.
class Transitions {
 public:
  // What a kernel tells its callers about itself. Times are rough, and only cut work into slices.
  struct Traits {
    size_t bytes = 0;
    size_t back_pointer_bytes = 0;
    size_t row_record_bytes = 0;
    size_t scratch_bytes = 0;
    double step_nanos = 0;
    double predecessor_nanos = 0;
    // Whether it has AdvanceLanes.
    bool has_lanes = false;
    // The numbers that it takes with each step, which steer the move into that step, and the values
    // that they may have. A kernel with any keeps records that stand alone.
    int step_columns = 0;
    Domain step_domain = {};

    size_t record_bytes(Record record) const {
      return record == Record::kRow ? row_record_bytes : back_pointer_bytes;
    }
  };

  explicit Transitions(int states) : states_(states) {}
  virtual ~Transitions() = default;

  int states() const { return states_; }
  const Traits& traits() const { return traits_; }

  // Stops at the first step whose outcome is not kAlive.
  virtual Progress Advance(const StepBlock& block) const = 0;

  // Only kernels for few states gain from running stretches side by side. False means that a score
  // was extraordinary or a stretch died, and that the block must go through Advance.
  virtual bool AdvanceLanes(const LaneBlock& /*block*/) const { return false; }

  // Fills path[0, steps), which ends in `last`, from as many kBackPointers records. They do not
  // show whether `last` itself is far.
  virtual Traced Trace(const std::byte* records, int64_t steps, StateId last,
                       StateId* path) const = 0;

  // Moves each of some distinct states back from the last of `steps` kBackPointers records, by at
  // least one step and no further than where two of them meet. Returns how many steps.
  virtual int64_t StepBack(const std::byte* records, int64_t steps,
                           std::span<StateId> states) const = 0;

  // Appends the predecessors of `target` that lose at most a finite `max_loss`, in order, given a
  // kRow record. Such a record begins with the row.
  virtual void FindPredecessors(const double* row, StateId target, double max_loss,
                                std::vector<Predecessor>& predecessors) const = 0;

  // A shortcut for FindPredecessors: for how many of the last of `steps` kRow records is `state`
  // its own only such predecessor, and not far? May count too few.
  virtual int64_t CountSoleStays(const double* /*rows*/, int64_t /*steps*/, StateId /*state*/,
                                 double /*max_loss*/) const {
    return 0;
  }

  // Points `step` at a sum step that lasts as long as the kernel. The first call may have to build
  // it, and fails if there is no memory for that.
  virtual Sliced PrepareSum(Direction direction, const SumStep*& step) const = 0;
  // What the sum steps hold so far, beyond Traits::bytes.
  virtual size_t sum_bytes() const { return 0; }

 protected:
  // For the constructor to fill in.
  Traits traits_;

 private:
  int states_;
};

// Both pick the kernel that suits the weights' structure, whichever form they came in.
// `log_weights` is states × states, row = from-state.
std::unique_ptr<const Transitions> MakeTransitions(int states, std::span<const double> log_weights);
// `edges` may be in any order, but none may repeat.
std::unique_ptr<const Transitions> MakeTransitions(int states, std::span<const Edge> edges);

}  // namespace viterbi::engine
