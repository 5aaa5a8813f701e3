#include "server/engine/best_path/traceback.h"

#include <algorithm>
#include <iterator>
#include <numeric>

namespace viterbi::engine {
namespace {

constexpr int kNone = -1;
constexpr size_t kMaxHoldouts = 3;
// A walk over this many segments is cached as a whole, in Segment::roots. Otherwise a stream that
// never merges would cross every segment of its window after each chunk.
constexpr size_t kSegmentsPerRoots = 32;

}  // namespace

Traceback::Traceback(const Transitions& transitions, Trellis& trellis, Pace& pace,
                     MemoryMeter* meter)
    : transitions_(transitions),
      trellis_(trellis),
      pace_(pace),
      predecessor_nanos_(transitions.traits().predecessor_nanos),
      reservation_(meter) {}

Sliced Traceback::Trace(Node last, int64_t floor, StateId* path, Traced& traced) {
  const int64_t piece = Pace::PerSlice(predecessor_nanos_);
  const int64_t lowest = std::max(floor, trellis_.first_move());
  int64_t end = last.step + 1;
  StateId state = last.state;
  if (end == trellis_.end() && trellis_.row()[state] < -kFarGap) traced.far_step = last.step;
  for (size_t index = trellis_.segment_count(); end > lowest;) {
    const Trellis::Segment& segment = trellis_.segment(--index);
    if (segment.first >= end) continue;
    if (!trellis_.RecordsOf(segment)) co_await trellis_.Recompute(segment);
    while (end > std::max(segment.first, lowest)) {
      const int64_t first = std::max({segment.first, lowest, end - piece});
      const Traced part = transitions_.Trace(
          trellis_.RecordsOf(segment) + (first - segment.first) * trellis_.record_bytes(),
          end - first, state, path + (first - floor));
      state = part.before;
      if (part.far_step) traced.far_step = first + *part.far_step;
      co_await pace_.Spend((end - first) * predecessor_nanos_);
      end = first;
    }
  }
  (floor < lowest ? path[0] : traced.before) = state;
}

Sliced Traceback::FindMerge(int64_t floor, Effort effort, std::optional<Node>& merge) {
  const int count = transitions_.states();
  co_await reservation_.GrowTo(5 * count * sizeof(int));
  place_of_state_.resize(count, kNone);
  merge.reset();
  effort_ = effort;
  const bool thorough = effort != Effort::kQuick;
  const double* row = trellis_.row();
  const auto alive = [](double score) { return score != kImpossible; };

  // Where paths never merge, a few of them show it at a fraction of the cost of following all.
  if (!transitions_.traits().has_lanes || effort == Effort::kLikelyApart) {
    const auto reversed = std::make_reverse_iterator(row + count);
    states_.clear();
    states_.push_back(std::find_if(row, row + count, alive) - row);
    states_.push_back(std::find(row, row + count, 0.0) - row);
    // The other end may be far from the leader, in segments that were evicted.
    if (states_[0] == states_[1]) {
      states_[1] = std::find_if(reversed, reversed + count, alive).base() - 1 - row;
    }
    // In a sticky model, a path that was apart has probably stayed where it was.
    std::ranges::copy_if(holdouts_, std::back_inserter(states_),
                         [&](StateId state) { return alive(row[state]); });
    Deduplicate(states_);
    co_await Walk(floor, /*may_recompute=*/effort == Effort::kLikelyApart);
    if (outcome_ == Outcome::kApart) co_return;
    const bool gains_little = outcome_ == Outcome::kUnknown || 2 * step_ < floor + trellis_.end();
    if (gains_little && !thorough) co_return;
  }

  states_.clear();
  for (StateId state = 0; state < count; ++state) {
    if (alive(row[state])) states_.push_back(state);
  }
  co_await Walk(floor, thorough);
  if (outcome_ == Outcome::kMerged) merge = Node{step_, states_[0]};
  if (effort == Effort::kLikelyApart) {
    holdouts_.assign(states_.begin(), states_.begin() + std::min(kMaxHoldouts, states_.size()));
  }
}

Sliced Traceback::Walk(int64_t floor, bool may_recompute) {
  step_ = trellis_.end() - 1;
  size_t index = trellis_.segment_count();
  while (states_.size() > 1 && step_ > floor && !RootsDiffer(trellis_.segment(index - 1), floor)) {
    Trellis::Segment& segment = trellis_.segment(--index);
    const int64_t stop = std::max(segment.first - 1, floor);
    if (CrossByNotes(segment, stop)) {
      co_await pace_.Spend(10.0 + 3 * states_.size());
      continue;
    }
    if (!trellis_.RecordsOf(segment)) {
      outcome_ = Outcome::kUnknown;
      if (!may_recompute) co_return;
      co_await trellis_.Recompute(segment);
    }
    co_await CrossByRecords(segment, stop);
  }
  outcome_ = states_.size() == 1 ? Outcome::kMerged : Outcome::kApart;
  if (outcome_ == Outcome::kApart && effort_ != Effort::kLikelyApart &&
      trellis_.segment_count() - index >= kSegmentsPerRoots) {
    co_await NoteRoots(index, floor);
  }
}

bool Traceback::RootsDiffer(const Trellis::Segment& segment, int64_t floor) const {
  if (segment.roots_step != floor) return false;
  StateId seen = kNone;
  for (const StateId state : states_) {
    const StateId root = segment.roots[state];
    if (root == kNone) continue;
    if (seen != kNone && root != seen) return true;
    seen = root;
  }
  return false;
}

Sliced Traceback::NoteRoots(size_t first, int64_t floor) {
  const int count = transitions_.states();
  std::vector<StateId>& roots = entered_with_;
  roots.resize(count);
  if (step_ == floor) {
    std::iota(roots.begin(), roots.end(), 0);
  } else {
    std::copy_n(trellis_.segment(first - 1).roots.data(), count, roots.begin());
  }
  // Only the last segment can be unfinished, and the walk has left notes on all others.
  size_t last = trellis_.segment_count() - 1;
  if (!trellis_.segment(last).full()) --last;
  Trellis::Segment& noted = trellis_.segment(last);
  co_await noted.roots.Fit(count);
  for (size_t index = first; index <= last; ++index) {
    const StateId* ancestors = trellis_.segment(index).ancestors.data();
    for (StateId state = 0; state < count; ++state) {
      noted.roots[state] = ancestors[state] == kNone ? kNone : roots[ancestors[state]];
    }
    std::copy_n(noted.roots.data(), count, roots.begin());
    co_await pace_.Spend(10.0 + count);
  }
  noted.roots_step = floor;
}

bool Traceback::CrossByNotes(const Trellis::Segment& segment, int64_t stop) {
  if (segment.ancestors_step != stop) return false;
  entered_with_.clear();
  for (const StateId state : states_) {
    if (segment.ancestors[state] == kNone) return false;
    entered_with_.push_back(segment.ancestors[state]);
  }
  Deduplicate(entered_with_);
  if (entered_with_.size() == 1) return false;
  states_.swap(entered_with_);
  step_ = stop;
  return true;
}

Sliced Traceback::CrossByRecords(Trellis::Segment& segment, int64_t stop) {
  entered_with_ = states_;
  place_of_entered_.resize(states_.size());
  std::iota(place_of_entered_.begin(), place_of_entered_.end(), 0);
  const std::byte* records =
      trellis_.RecordsOf(segment) + (stop + 1 - segment.first) * trellis_.record_bytes();
  while (step_ > stop && states_.size() > 1) {
    const int64_t steps = transitions_.StepBack(records, step_ - stop, states_);
    step_ -= steps;
    const double nanos = steps + states_.size() * predecessor_nanos_;
    if (Deduplicate(states_)) {
      for (int& place : place_of_entered_) place = moved_to_[place];
    }
    co_await pace_.Spend(nanos);
  }
  // Whatever survives later descends from these states, so it can cross the segment by the notes.
  if (states_.size() == 1 || !segment.full()) co_return;
  if (segment.ancestors_step != stop) {
    co_await segment.ancestors.Fit(transitions_.states());
    std::fill_n(segment.ancestors.data(), transitions_.states(), kNone);
    segment.ancestors_step = stop;
  }
  for (size_t i = 0; i < entered_with_.size(); ++i) {
    segment.ancestors[entered_with_[i]] = states_[place_of_entered_[i]];
  }
}

bool Traceback::Deduplicate(std::vector<StateId>& states) {
  const size_t given = states.size();
  moved_to_.resize(given);
  int count = 0;
  for (size_t i = 0; i < given; ++i) {
    const StateId state = states[i];
    int& place = place_of_state_[state];
    const bool is_new = place == kNone;
    place = is_new ? count : place;
    moved_to_[i] = place;
    states[count] = state;
    count += is_new;
  }
  states.resize(count);
  for (const StateId state : states) place_of_state_[state] = kNone;
  return states.size() < given;
}

}  // namespace viterbi::engine
