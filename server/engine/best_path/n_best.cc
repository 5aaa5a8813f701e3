#include "server/engine/best_path/n_best.h"

#include <algorithm>
#include <limits>

#include "server/engine/best_path/path_search.h"

namespace viterbi::engine {
namespace {

constexpr int64_t kStaysAtOnce = 2048;
constexpr double kAnyFiniteLoss = std::numeric_limits<double>::max();

// Keeps the `count` items of least loss, in their order; among equals, the earliest. Returns the
// greatest loss that a further item could have and be kept.
template <class Item>
double KeepBest(std::vector<Item>& items, size_t first, size_t count, std::vector<double>& losses) {
  if (items.size() - first < count) return kAnyFiniteLoss;
  losses.clear();
  for (size_t i = first; i < items.size(); ++i) losses.push_back(items[i].loss);
  if (losses.size() == count) return *std::max_element(losses.begin(), losses.end());
  std::nth_element(losses.begin(), losses.begin() + count - 1, losses.end());
  const double worst = losses[count - 1];
  auto places_for_worst = std::count(losses.begin(), losses.begin() + count, worst);
  for (size_t i = first, kept = first; i < items.size(); ++i) {
    const double loss = items[i].loss;
    if (loss < worst || (loss == worst && places_for_worst-- > 0)) items[kept++] = items[i];
  }
  items.resize(first + count);
  return worst;
}

}  // namespace

NBest::NBest(const Model& model, int count, Pace& pace, MemoryMeter* meter)
    : model_(model),
      count_(count),
      pace_(pace),
      scratch_reservation_(meter),
      detours_reservation_(meter),
      best_reservation_(meter),
      paths_reservation_(meter) {}

absl::Status NBest::Reserve(int64_t steps, SequenceResult& result) {
  result.best.states.clear();
  const size_t states = model_.states();
  const size_t distinct = std::min(states, count_);
  VITERBI_RETURN_IF_ERROR(scratch_reservation_.GrowTo(64 * (states + count_) +
                                                      sizeof(Predecessor) * distinct * distinct));
  return paths_reservation_.GrowTo(count_ * (sizeof(ScoredPath) + steps * sizeof(StateId)));
}

Sliced NBest::Run(Trellis& trellis, ExactSum best_score, SequenceResult& result) {
  const size_t states = model_.states();
  std::vector<StateId>& best_path = result.best.states;
  co_await GrowInSlices(best_path, trellis.end(), best_reservation_, pace_);
  predecessors_of_.assign(states, {0, 0});
  detours_.clear();
  shared_far_step_ = kNeverFar;

  candidates_.clear();
  double best_ending = kImpossible;
  for (size_t state = 0; state < states; ++state) {
    const double ending = trellis.row()[state] + model_.log_final()[state];
    best_ending = std::max(best_ending, ending);
    if (ending != kImpossible)
      candidates_.push_back({ending, static_cast<StateId>(state), kNoDetour});
  }
  for (Ending& ending : candidates_) ending.loss = best_ending - ending.loss;
  co_await Select(trellis.end() - 1, trellis.row(), best_path.data());

  const Transitions& transitions = model_.transitions();
  const double look_nanos = 5 + transitions.traits().predecessor_nanos;
  for (size_t index = trellis.segment_count(); index-- > 0;) {
    const Trellis::Segment& segment = trellis.segment(index);
    if (!trellis.RecordsOf(segment)) co_await trellis.Recompute(segment);
    const auto* rows = reinterpret_cast<const double*>(trellis.RecordsOf(segment));
    const size_t row_doubles = trellis.record_bytes() / sizeof(double);
    const int64_t lowest = std::max(segment.first, trellis.first_move());
    for (int64_t step = segment.end() - 1; step >= lowest; --step) {
      if (together_) {
        const int64_t first = std::max(lowest, step - kStaysAtOnce) + 1;
        const int64_t stays =
            transitions.CountSoleStays(rows + (first - segment.first) * row_doubles,
                                       step + 1 - first, best_path[step], max_loss_);
        std::fill_n(&best_path[step - stays], stays, best_path[step]);
        step -= stays;
        co_await pace_.Spend(stays * states);
      }
      const double* row = rows + (step - segment.first) * row_doubles;
      co_await pace_.Spend(look_nanos);
      if (together_) {
        predecessors_.clear();
        transitions.FindPredecessors(row, best_path[step], max_loss_, predecessors_);
        best_path[step - 1] = predecessors_[0].source;
        if (predecessors_.size() == 1) {
          if (row[predecessors_[0].source] < -kFarGap) shared_far_step_ = step - 1;
          continue;
        }
        for (Ending& ending : endings_) ending.state = best_path[step];
      }
      co_await pace_.Spend(StepBack(row));
      co_await Select(step - 1, row, best_path.data());
    }
  }
  co_await WritePaths(best_score, result);
}

double NBest::StepBack(const double* row) {
  const Transitions& transitions = model_.transitions();
  double nanos = 0;
  predecessors_.clear();
  candidates_.clear();
  double max_loss = max_loss_;
  for (const Ending& ending : endings_) {
    auto& [first, end] = predecessors_of_[ending.state];
    if (first == end) {
      first = predecessors_.size();
      transitions.FindPredecessors(row, ending.state, max_loss, predecessors_);
      if (predecessors_.size() - first > count_) KeepBest(predecessors_, first, count_, losses_);
      end = predecessors_.size();
      nanos += transitions.traits().predecessor_nanos;
    }
    for (int i = first; i < end; ++i) {
      const double loss = ending.loss + predecessors_[i].loss;
      if (loss > max_loss) continue;
      candidates_.push_back({loss, predecessors_[i].source, ending.detour, ending.far_step});
    }
    nanos += 10 + 2 * (end - first);
    if (candidates_.size() > 2 * count_) max_loss = KeepBest(candidates_, 0, count_, losses_);
  }
  for (const Ending& ending : endings_) predecessors_of_[ending.state] = {0, 0};
  return nanos;
}

absl::Status NBest::Select(int64_t step, const double* row, StateId* best_path) {
  max_loss_ = KeepBest(candidates_, 0, count_, losses_);
  endings_.swap(candidates_);
  best_path[step] = std::find_if(endings_.begin(), endings_.end(), [](const Ending& ending) {
                      return ending.loss == 0;
                    })->state;
  VITERBI_RETURN_IF_ERROR(detours_reservation_.Reserve(detours_, detours_.size() + count_));
  together_ = true;
  for (Ending& ending : endings_) {
    if (row[ending.state] < -kFarGap) ending.far_step = step;
    if (ending.state == best_path[step]) continue;
    together_ = false;
    detours_.push_back({step, ending.detour, ending.state});
    ending.detour = detours_.size() - 1;
  }
  return absl::OkStatus();
}

Sliced NBest::WritePaths(ExactSum best_score, SequenceResult& result) {
  std::stable_sort(endings_.begin(), endings_.end(),
                   [](const Ending& a, const Ending& b) { return a.loss < b.loss; });
  const std::vector<StateId>& best_path = result.best.states;
  result.n_best.resize(endings_.size());
  for (size_t rank = 0; rank < endings_.size(); ++rank) {
    if (const int64_t step = std::min(shared_far_step_, endings_[rank].far_step);
        step != kNeverFar) {
      co_await PrecisionLost(step, rank);
    }
    ExactSum score = best_score;
    score.Add(-endings_[rank].loss);
    result.n_best[rank].log_probability = score.value();
    std::vector<StateId>& path = result.n_best[rank].states;
    path.clear();
    path.reserve(best_path.size());
    co_await InSlices(pace_, best_path.size(), 1, [&](int64_t first, int64_t steps) {
      path.insert(path.end(), &best_path[first], &best_path[first] + steps);
    });
    for (int64_t i = endings_[rank].detour; i != kNoDetour; i = detours_[i].later) {
      path[detours_[i].step] = detours_[i].state;
      co_await pace_.Spend(5);
    }
  }
}

}  // namespace viterbi::engine
