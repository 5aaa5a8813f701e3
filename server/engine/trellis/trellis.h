#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "server/base/sliced.h"
#include "server/engine/numeric/buffer.h"
#include "server/engine/numeric/grid.h"
#include "server/engine/options.h"

namespace viterbi::engine {

// Where a pass forward starts.
struct StartRow {
  int64_t step = 0;
  // The row at the step before, an entry for each state. If it is empty, the paths begin at `step`,
  // from the model's `initial`, and no move leads into it.
  std::span<const double> row = {};
  ExactSum total = {};
};

// A pass forward over the input that leaves a record of each step. Run again from the same row, it
// leaves the same records.
class Recurrence {
 public:
  virtual ~Recurrence() = default;

  virtual size_t record_bytes() const = 0;

  struct Run {
    int64_t first_step;
    // Whether the paths begin at `first_step`.
    bool begins;
    // In: the most steps to take. Out: the steps taken, at least one.
    int64_t steps;
    // In: the padded row before `first_step`, unless `begins`. Out: the last step's row.
    double* row;
    // Gains what is taken out of the rows to keep their largest entry at 0.
    ExactSum* total;
    std::byte* records;
    // If given, gets the state that leads at each step; of equals, the lowest.
    StateId* leaders = nullptr;
    // Out: a rough cost of the work done.
    double nanos = 0;
    // Out: whether the last step's outcome was RowOutcome::kComeback.
    bool comeback = false;
  };

  // Does about a time slice of work at most.
  virtual absl::Status Advance(Run& run) = 0;
  // Frees its scratch.
  virtual void Trim() = 0;
};

// The records of the steps that are still needed, with checkpointing. They come in segments, each
// with the row from which it started. Only the latest few megabytes of records are kept, and an
// older segment is recomputed on demand, so T steps take memory in proportion to the root of T.
class Trellis {
 public:
  struct Segment {
    explicit Segment(MemoryMeter* meter)
        : start_row(meter), records(meter), ancestors(meter), roots(meter) {}

    int64_t end() const { return first + steps; }
    bool full() const { return steps == capacity; }

    int64_t first = 0;
    int64_t steps = 0;
    int64_t capacity = 0;
    // A segment that has none keeps its records.
    Buffer<double> start_row;
    // Empty once evicted.
    Buffer<std::byte> records;
    // Traceback's cache: for each state at the last step, the state on its path at
    // `ancestors_step`, which is the step before the segment, or the earliest unsettled one.
    Buffer<StateId> ancestors;
    int64_t ancestors_step = -1;
    // The same across all earlier segments, to the earliest unsettled step. Few segments have
    // these.
    Buffer<StateId> roots;
    int64_t roots_step = -1;
  };

  struct Options {
    // If so, the input must stay readable from first_step() on.
    bool may_evict = true;
    // Records past this are evicted. It also sizes the segments, and says when it is crowded.
    size_t bytes = kTrellisBytes;
    // A stream's memory must follow its window, however long the chunk that is being consumed.
    bool streaming = false;
    // For steps that cost far more than allocating does. Trim keeps nothing; and while the window
    // is small, segments have no start row and shrink towards the end of a chunk, where it will
    // lie.
    bool frugal = false;
  };

  Trellis(Recurrence& recurrence, int stride, const Options& options, Pace& pace,
          MemoryMeter* meter);

  // Forgets all steps.
  absl::Status Restart(const StartRow& start);
  // Runs the recurrence up to `end`, or until a segment is full or there is a comeback.
  // `expected_end` sizes new segments.
  Sliced Extend(int64_t end, int64_t expected_end, StateId* leaders = nullptr);
  // Undoes the last Extend, which began at `start`, even if it failed.
  void Rewind(const StartRow& start);
  // Takes the padded `row` from before `steps` to their end, and leaves the trellis as it is.
  Sliced CarryRow(StepRange steps, double* row);
  // Forgets the segments that end at or before `step`.
  void DropBefore(int64_t step);
  // Frees the memory that was kept for reuse.
  void Trim();

  // Whether it holds enough steps that settling some is worth a try.
  bool crowded() const;
  // Whether a stream has used half of its memory, so that it should try however long that takes.
  bool overflowing() const { return options_.streaming && resident_bytes_ >= options_.bytes / 2; }

  int64_t first_step() const { return segments_.empty() ? end_ : segments_.front()->first; }
  int64_t end() const { return end_; }
  // The first step into which a move leads. An earlier one has no record to read.
  int64_t first_move() const { return first_move_; }
  // Whether the last Extend ended in a comeback (grid.h).
  bool comeback() const { return comeback_; }
  // The row at step end() - 1, and all that was taken out of the rows so far.
  double* row() const { return row_.data(); }
  ExactSum& total() { return total_; }
  const ExactSum& total() const { return total_; }

  size_t segment_count() const { return segments_.size(); }
  Segment& segment(size_t index) { return *segments_[index]; }
  // Null unless the segment was never evicted, or was the last to be recomputed.
  const std::byte* RecordsOf(const Segment& segment) const {
    return &segment == recomputed_ ? recomputed_records_.data() : segment.records.data();
  }
  Sliced Recompute(const Segment& segment);
  size_t record_bytes() const { return record_bytes_; }

 private:
  // Runs `steps` again from `row`, into recomputed_records_.
  Sliced Rerun(StepRange steps, double* row);
  bool IsSmallAndFrugal() const;
  absl::Status Open(int64_t expected_end);
  int64_t CapacityFor(int64_t expected_end) const;

  Recurrence& recurrence_;
  int stride_;
  size_t record_bytes_;
  // The steps in a segment of the usual size.
  int64_t usual_steps_;
  Options options_;
  Pace& pace_;
  MemoryMeter* meter_;

  Buffer<double> row_;
  ExactSum total_;
  int64_t first_move_ = 0;
  int64_t end_ = 0;
  bool comeback_ = false;
  std::vector<std::unique_ptr<Segment>> segments_;
  // These come first in segments_.
  size_t evicted_count_ = 0;
  size_t resident_bytes_ = 0;
  // Fresh memory costs a page fault per 4 KiB, which is more than a step.
  std::vector<std::unique_ptr<Segment>> spare_;

  const Segment* recomputed_ = nullptr;
  Buffer<std::byte> recomputed_records_;
  Buffer<double> recomputed_row_;
};

}  // namespace viterbi::engine
