#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "server/base/sliced.h"
#include "server/engine/numeric/buffer.h"
#include "server/engine/transitions/transitions.h"
#include "server/engine/trellis/trellis.h"

namespace viterbi::engine {

// A state at a step.
struct Node {
  int64_t step;
  StateId state;
};

// How hard to look for the step at which the surviving paths merge.
enum class Effort {
  // Gives up rather than recompute a segment, or gain little.
  kQuick,
  kThorough,
  // As thorough, but made for a floor that moves on while the paths stay apart.
  kLikelyApart,
};

// Follows paths backwards through a trellis of kBackPointers records. FindMerge is the online
// Viterbi algorithm. It caches where each segment's paths come from (its "notes"), so that a
// window in which they never merge is not walked again after each chunk.
class Traceback {
 public:
  Traceback(const Transitions& transitions, Trellis& trellis, Pace& pace, MemoryMeter* meter);

  // Writes the path that ends in `last` to path[0, last.step - floor]. Sets `traced.before` if a
  // move leads into `floor`, and `traced.far_step`, as an absolute step, if the path is ever far.
  Sliced Trace(Node last, int64_t floor, StateId* path, Traced& traced);

  // Sets `merge` to the latest node from step `floor` on through which all surviving paths pass, if
  // there is one.
  Sliced FindMerge(int64_t floor, Effort effort, std::optional<Node>& merge);

 private:
  enum class Outcome { kMerged, kApart, kUnknown };

  // Takes states_ back from the trellis's end until they merge or reach `floor`.
  Sliced Walk(int64_t floor, bool may_recompute);
  // Crosses a segment by its notes, unless they lack a state or the paths merge inside it.
  bool CrossByNotes(const Trellis::Segment& segment, int64_t stop);
  Sliced CrossByRecords(Trellis::Segment& segment, int64_t stop);
  // Whether the notes show that two of states_, at the segment's last step, are apart at `floor`.
  bool RootsDiffer(const Trellis::Segment& segment, int64_t floor) const;
  // Chains the notes of the segments from `first` on into the roots of the last full one.
  Sliced NoteRoots(size_t first, int64_t floor);
  // Removes the repeats from `states`, and sets moved_to_ to each entry's new place.
  bool Deduplicate(std::vector<StateId>& states);

  const Transitions& transitions_;
  Trellis& trellis_;
  Pace& pace_;
  double predecessor_nanos_;

  // The walk so far: distinct states at step_.
  std::vector<StateId> states_;
  int64_t step_ = 0;
  Outcome outcome_ = Outcome::kUnknown;
  Effort effort_ = Effort::kQuick;

  // Scratch, of at most an entry per state each.
  Reservation reservation_;
  // Some states in which the last full walk found paths still apart.
  std::vector<StateId> holdouts_;
  std::vector<StateId> entered_with_;
  std::vector<int> place_of_entered_;
  std::vector<int> place_of_state_;
  std::vector<int> moved_to_;
};

}  // namespace viterbi::engine
