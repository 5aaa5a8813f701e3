#include "server/engine/input/constraints.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/strings/str_format.h"

namespace viterbi::engine {
namespace {

// With its node in a map, or its place in a growing vector.
size_t HeldBytes(const Constraint& constraint) { return 112 + BytesOf(constraint.states); }

bool StartsLater(const Constraint& a, const Constraint& b) { return a.steps.first > b.steps.first; }

}  // namespace

absl::Status Constraints::Add(std::vector<Constraint> constraints) {
  size_t bytes = 0;
  for (const Constraint& constraint : constraints) {
    bytes += HeldBytes(constraint);
    first_ = std::min(first_, constraint.steps.first);
    end_ = std::max(end_, constraint.steps.end);
  }
  VITERBI_RETURN_IF_ERROR(reservation_.Grow(bytes));
  if (waiting_.empty()) {
    waiting_ = std::move(constraints);
  } else {
    std::ranges::move(constraints, std::back_inserter(waiting_));
  }
  return absl::OkStatus();
}

Sliced Constraints::Resolve(int64_t end, Pace& pace) {
  if (!waiting_.empty() && allowed_by_.size() == 0) {
    co_await allowed_by_.Fit(states_);
    std::fill_n(allowed_by_.data(), states_, 0);
  }
  while (heap_size_ < waiting_.size()) {
    std::push_heap(waiting_.begin(), waiting_.begin() + ++heap_size_, StartsLater);
    co_await pace.Spend(30);
  }
  while (swept_end_ < end) {
    const int64_t next_opening = waiting_.empty() ? end : waiting_.front().steps.first;
    const int64_t next_closing = open_.empty() ? end : open_.begin()->first;
    const int64_t next = std::min({next_opening, next_closing, end});
    if (!open_.empty() && swept_end_ < next) {
      co_await AddPiece(next);
      co_await pace.Spend(100.0 + 2 * open_.begin()->second.states.size());
    }
    swept_end_ = next;
    if (next == end) break;
    const size_t states = next == next_opening ? OpenEarliest() : CloseEarliest();
    co_await pace.Spend(300.0 + 10 * states);
  }
  // An idle stream should not keep the memory of one long list.
  if (waiting_.size() < waiting_.capacity() / 4) waiting_.shrink_to_fit();
}

size_t Constraints::OpenEarliest() {
  std::pop_heap(waiting_.begin(), waiting_.end(), StartsLater);
  const int64_t end = waiting_.back().steps.end;
  std::vector<StateId>& states = open_.emplace(end, std::move(waiting_.back()))->second.states;
  waiting_.pop_back();
  --heap_size_;
  std::ranges::sort(states);
  states.erase(std::unique(states.begin(), states.end()), states.end());
  for (const StateId state : states) ++allowed_by_[state];
  return states.capacity();
}

size_t Constraints::CloseEarliest() {
  const std::vector<StateId>& states = open_.begin()->second.states;
  const size_t count = states.size();
  for (const StateId state : states) --allowed_by_[state];
  EraseEarliest(open_);
  return count;
}

absl::Status Constraints::AddPiece(int64_t end) {
  Constraint piece{{swept_end_, end}, {}};
  for (const StateId state : open_.begin()->second.states) {
    if (allowed_by_[state] == open_.size()) piece.states.push_back(state);
  }
  // A stream of small chunks would otherwise cut one long constraint into many pieces.
  if (const auto last = pieces_.find(swept_end_);
      last != pieces_.end() && last->second.states == piece.states) {
    auto node = pieces_.extract(last);
    node.key() = node.mapped().steps.end = end;
    pieces_.insert(pieces_.end(), std::move(node));
    return absl::OkStatus();
  }
  VITERBI_RETURN_IF_ERROR(reservation_.Grow(HeldBytes(piece)));
  pieces_.emplace_hint(pieces_.end(), end, std::move(piece));
  return absl::OkStatus();
}

void Constraints::EraseEarliest(ByEnd& constraints) {
  reservation_.ShrinkTo(reservation_.bytes() - HeldBytes(constraints.begin()->second));
  constraints.erase(constraints.begin());
}

void Constraints::DropBefore(int64_t step) {
  while (!pieces_.empty() && pieces_.begin()->first <= step) EraseEarliest(pieces_);
}

void Constraints::Clear() {
  swept_end_ = 0;
  if (reservation_.bytes() == 0 && end_ == 0) return;
  while (!open_.empty()) CloseEarliest();
  pieces_.clear();
  waiting_ = std::vector<Constraint>();
  heap_size_ = 0;
  reservation_.ShrinkTo(0);
  first_ = std::numeric_limits<int64_t>::max();
  end_ = 0;
}

absl::Status Constraints::CheckEnd(int64_t steps) const {
  if (end_ <= steps) return absl::OkStatus();
  return WithReason(
      absl::InvalidArgumentError(absl::StrFormat("a constraint reaches step %d, past the end of a "
                                                 "sequence of %d steps; steps count from 0",
                                                 end_ - 1, steps)),
      "BAD_CONSTRAINT", end_ - 1);
}

int64_t Constraints::NextConstrained(int64_t step) const {
  const auto entry = pieces_.upper_bound(step);
  if (entry == pieces_.end()) return std::numeric_limits<int64_t>::max();
  return std::max(step, entry->second.steps.first);
}

void Constraints::Apply(StepRange steps, int stride, double* scores) const {
  for (auto entry = pieces_.upper_bound(steps.first);
       entry != pieces_.end() && entry->second.steps.first < steps.end; ++entry) {
    const Constraint& piece = entry->second;
    const int64_t end = std::min(piece.steps.end, steps.end);
    for (int64_t step = std::max(piece.steps.first, steps.first); step < end; ++step) {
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

}  // namespace viterbi::engine
