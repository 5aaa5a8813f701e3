#include "server/engine/transitions/fixed.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "server/engine/numeric/buffer.h"
#include "server/engine/transitions/sum_kernel.h"

namespace viterbi::engine {
namespace {

// Calls visit(edge) on every move, reversed if `direction` is backward. The moves of one source
// into one group of targets come with no other source's move into that group between them.
template <class Visit>
Sliced VisitMoves(const FixedTransitions& transitions, Direction direction, Pace& pace,
                  Visit visit) {
  std::vector<Edge> moves;
  for (int first = 0; first < transitions.states(); first += kGroup) {
    moves.clear();
    for (int state = first; state < std::min(first + kGroup, transitions.states()); ++state) {
      const size_t sorted = moves.size();
      transitions.ListIncoming(state, moves);
      if (direction == Direction::kBackward) continue;
      std::inplace_merge(moves.begin(), moves.begin() + sorted, moves.end(),
                         [](const Edge& a, const Edge& b) { return a.source < b.source; });
    }
    for (Edge& move : moves) {
      if (direction == Direction::kBackward) std::swap(move.source, move.target);
      visit(move);
    }
    co_await pace.Spend(10.0 * moves.size());
  }
}

}  // namespace

// A sum so small that terms may have underflowed is redone in logs, so a state stays alive however
// far behind it falls. Hence the weights are held both ways.
class FixedTransitions::Table : public SumStep {
 public:
  Table(const FixedTransitions& transitions, Direction direction, MemoryMeter* meter)
      : starts_(meter),
        sources_(meter),
        log_weights_(meter),
        weights_(meter),
        building_(Build(transitions, direction, pace_)) {}

  double Apply(const double* /*step_data*/, const double* row, double* next,
               double* scratch) const override {
    SumOverTerms(terms_, row, next, scratch);
    return log_scale_;
  }

  Sliced& building() { return building_; }
  size_t bytes() const { return (log_weights_.size() + weights_.size()) * sizeof(double); }

 private:
  Sliced Build(const FixedTransitions& transitions, Direction direction, Pace& pace);

  SumTerms terms_;
  double log_scale_ = 0;
  Buffer<int64_t> starts_;
  Buffer<StateId> sources_;
  Buffer<double> log_weights_;
  Buffer<double> weights_;
  Pace pace_;
  Sliced building_;
};

Sliced FixedTransitions::Table::Build(const FixedTransitions& transitions, Direction direction,
                                      Pace& pace) {
  const int stride = Padded(transitions.states());
  const int groups = stride / kGroup;
  co_await starts_.Fit(groups + 1);

  std::fill_n(starts_.data(), groups + 1, 0);
  std::vector<StateId> last_source(groups, -1);
  const auto starts_term = [&](const Edge& move) {
    return std::exchange(last_source[move.target / kGroup], move.source) != move.source;
  };
  log_scale_ = -kLogWeightLimit;
  const auto count = [&](const Edge& move) {
    log_scale_ = std::max(log_scale_, move.log_weight);
    starts_[move.target / kGroup + 1] += starts_term(move);
  };
  co_await VisitMoves(transitions, direction, pace, count);
  std::partial_sum(starts_.data(), starts_.data() + groups + 1, starts_.data());

  co_await sources_.Fit(starts_[groups]);
  co_await log_weights_.Fit(starts_[groups] * kGroup);
  co_await weights_.Fit(starts_[groups] * kGroup);
  std::fill(last_source.begin(), last_source.end(), -1);
  std::vector<int64_t> ends(starts_.data(), starts_.data() + groups);
  const auto place = [&](const Edge& move) {
    int64_t& end = ends[move.target / kGroup];
    if (starts_term(move)) {
      sources_[end] = move.source;
      std::fill_n(&log_weights_[end++ * kGroup], kGroup, kImpossible);
    }
    log_weights_[(end - 1) * kGroup + move.target % kGroup] = move.log_weight - log_scale_;
  };
  co_await VisitMoves(transitions, direction, pace, place);

  co_await InSlices(pace, starts_[groups], 10, [this](int64_t first, int64_t terms) {
    Exponentiate(&log_weights_[first * kGroup], terms * kGroup, &weights_[first * kGroup]);
  });
  scratch_doubles = 2 * stride;
  nanos = 30 + 15 * groups + 0.7 * starts_[groups];
  terms_ = {transitions.states(), starts_.data(), sources_.data(), log_weights_.data(),
            weights_.data()};
}

FixedTransitions::FixedTransitions(int states) : Transitions(states) {}
FixedTransitions::~FixedTransitions() = default;

Sliced FixedTransitions::PrepareSum(Direction direction, const SumStep*& step) const {
  SharedTable& shared = tables_[static_cast<int>(direction)];
  while (!shared.ready) {
    co_await BuildSlice(direction, shared);
    co_await Pause{!shared.ready};
  }
  step = shared.table.get();
}

absl::Status FixedTransitions::BuildSlice(Direction direction, SharedTable& shared) const {
  const std::lock_guard lock(shared.mutex);
  if (shared.ready) return absl::OkStatus();
  if (!shared.table) shared.table = std::make_unique<Table>(*this, direction, meter_);
  sum_bytes_ -= shared.table->bytes();
  const bool ended = shared.table->building().Resume();
  if (absl::Status status = shared.table->building().status(); !status.ok()) {
    // A later call may find the memory.
    shared.table.reset();
    return status;
  }
  sum_bytes_ += shared.table->bytes();
  shared.ready = ended;
  return absl::OkStatus();
}

}  // namespace viterbi::engine
