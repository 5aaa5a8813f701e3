#include "server/engine/constraints.h"

#include <algorithm>
#include <limits>
#include <set>
#include <utility>

#include "absl/strings/str_format.h"

namespace viterbi::engine {

absl::Status Constraints::Add(std::span<const Constraint> constraints) {
  if (constraints.empty()) return absl::OkStatus();
  // The copies, and the two events of each.
  size_t working_bytes = 0;
  for (const Constraint& constraint : constraints)
    working_bytes += 128 + BytesOf(constraint.states);
  Reservation working(meter_);
  VITERBI_RETURN_IF_ERROR(working.GrowTo(working_bytes));
  std::vector<Constraint> all(constraints.begin(), constraints.end());
  for (Constraint& constraint : all) {
    std::vector<StateId>& states = constraint.states;
    std::sort(states.begin(), states.end());
    states.erase(std::unique(states.begin(), states.end()), states.end());
    first_ = std::min(first_, constraint.steps.first);
    end_ = std::max(end_, constraint.steps.end);
  }
  // The pieces that the new ranges touch are worked out again with them.
  for (const Constraint& constraint : constraints) {
    const auto first = pieces_.upper_bound(constraint.steps.first);
    auto end = first;
    for (; end != pieces_.end() && end->second.first < constraint.steps.end; ++end) {
      all.push_back({{end->second.first, end->first}, end->second.states});
    }
    Erase(first, end);
  }
  return Intersect(all);
}

// Sweeps over the ranges' ends, counting the open constraints that allow each state.
absl::Status Constraints::Intersect(std::span<const Constraint> constraints) {
  std::vector<std::pair<int64_t, const Constraint*>> events;
  for (const Constraint& constraint : constraints) {
    if (constraint.steps.first >= constraint.steps.end) continue;
    events.emplace_back(constraint.steps.first, &constraint);
    events.emplace_back(constraint.steps.end, &constraint);
  }
  std::sort(events.begin(), events.end());
  std::map<StateId, size_t> allowed_by;
  std::set<std::pair<size_t, const Constraint*>> open;  // Shortest list first.
  int64_t previous = 0;
  for (const auto& [step, constraint] : events) {
    if (!open.empty() && previous < step) {
      Piece piece{previous, {}};
      for (const StateId state : open.begin()->second->states) {
        if (allowed_by[state] == open.size()) piece.states.push_back(state);
      }
      VITERBI_RETURN_IF_ERROR(reservation_.Grow(piece.bytes()));
      pieces_.emplace(step, std::move(piece));
    }
    previous = step;
    const auto [place, opens] = open.emplace(constraint->states.size(), constraint);
    if (!opens) open.erase(place);
    for (const StateId state : constraint->states) allowed_by[state] += opens ? 1 : -1;
  }
  return absl::OkStatus();
}

void Constraints::Erase(Pieces::iterator first, Pieces::iterator end) {
  while (first != end) {
    reservation_.ShrinkTo(reservation_.bytes() - first->second.bytes());
    first = pieces_.erase(first);
  }
}

void Constraints::DropBefore(int64_t step) { Erase(pieces_.begin(), pieces_.upper_bound(step)); }

void Constraints::Clear() {
  Erase(pieces_.begin(), pieces_.end());
  first_ = std::numeric_limits<int64_t>::max();
  end_ = 0;
}

int64_t Constraints::NextConstrained(int64_t step) const {
  const auto piece = pieces_.upper_bound(step);
  if (piece == pieces_.end()) return std::numeric_limits<int64_t>::max();
  return std::max(step, piece->second.first);
}

void Constraints::Apply(StepRange steps, int stride, double* scores) const {
  for (auto entry = pieces_.upper_bound(steps.first);
       entry != pieces_.end() && entry->second.first < steps.end; ++entry) {
    const auto& [end, piece] = *entry;
    for (int64_t step = std::max(piece.first, steps.first); step < std::min(end, steps.end);
         ++step) {
      double* row = scores + (step - steps.first) * stride;
      double* undecided = row;
      for (const StateId state : piece.states) {
        std::fill(undecided, row + state, kImpossible);
        undecided = row + state + 1;
      }
      std::fill(undecided, row + stride, kImpossible);
    }
  }
}

absl::Status CheckConstraintsEnd(int64_t constraints_end, int64_t steps) {
  if (constraints_end <= steps) return absl::OkStatus();
  return WithReason(
      absl::InvalidArgumentError(absl::StrFormat("a constraint reaches step %d, past the end of a "
                                                 "sequence of %d steps; steps count from 0",
                                                 constraints_end - 1, steps)),
      "BAD_CONSTRAINT", constraints_end - 1);
}

}  // namespace viterbi::engine
