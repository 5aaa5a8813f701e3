#include "server/engine/parallel/worker_split.h"

#include <algorithm>

namespace viterbi::engine {
namespace {

constexpr int64_t kMinPartSteps = 128;
constexpr double kMinPartNanos = 500e3;

}  // namespace

int WorkerSplit::CountFor(const Model& model, int64_t steps, int workers) {
  // Lanes run several times quicker than the model's estimate for single steps.
  const double nanos =
      steps * model.step_nanos() / (model.transitions().traits().has_lanes ? 8 : 1);
  const int64_t most = std::min<int64_t>(steps / kMinPartSteps, nanos / kMinPartNanos);
  return std::clamp<int64_t>(most, 1, std::max(workers, 1));
}

WorkerSplit::WorkerSplit(const Model& model, const Input& input, int count, MemoryMeter* meter)
    : model_(model) {
  const int64_t lead_in = std::clamp<int64_t>(input.end() / count / 8, 64, 1 << 14);
  // The first part has no lead-in, and is longer by as much.
  const int64_t shared = input.end() - lead_in;
  for (int index = 0; index < count; ++index) {
    Part& part = *parts_.emplace_back(std::make_unique<Part>(model, input, meter));
    part.steps = {index == 0 ? 0 : lead_in + shared * index / count,
                  lead_in + shared * (index + 1) / count};
    part.task = Run(part, lead_in);
  }
}

Sliced WorkerSplit::Run(Part& part, int64_t lead_in) const {
  PathSearch& search = part.search;
  if (part.steps.first == 0) {
    co_await search.Restart();
  } else {
    co_await part.start_row.Fit(model_.states());
    const std::span row(part.start_row.data(), model_.states());
    // The guess is that all states are equally likely.
    std::ranges::fill(row, 0);
    co_await search.Restart({part.steps.first - lead_in, row});
    co_await search.Replay(part.steps.first);
    std::copy_n(search.trellis().row(), row.size(), row.begin());
    co_await search.Restart({part.steps.first, row});
  }
  co_await search.Consume(part.steps.end);
}

Sliced WorkerSplit::Join(PathSearch::Output& output, ExactSum& score) {
  co_await parts_[0]->task.status();
  std::vector<Part*> standing(1, parts_[0].get());
  for (size_t index = 1; index < parts_.size(); ++index) {
    Part& part = *parts_[index];
    PathSearch& previous = standing.back()->search;
    const double* row = previous.trellis().row();
    // A part that failed may have done so by its guess. If not, the previous one will say why.
    if (part.task.status().ok() && std::equal(row, row + model_.states(), part.start_row.data())) {
      standing.push_back(&part);
    } else {
      const int64_t end = part.steps.end;
      parts_[index].reset();
      co_await previous.Consume(end);
    }
  }

  StateId last = 0;
  co_await standing.back()->search.ChooseLast(last, score);
  for (size_t index = standing.size(); index-- > 0;) {
    PathSearch& search = standing[index]->search;
    if (index + 1 < standing.size()) score.Add(search.trellis().total());
    co_await search.SettleAll(last);
    last = search.output().entry_state;
  }
  for (Part* part : standing) co_await Append(*part, output);
}

Sliced WorkerSplit::Append(Part& part, PathSearch::Output& output) {
  const std::vector<StateId>& path = part.search.output().path.items;
  co_await output.path.MakeRoom(path.size());
  co_await InSlices(pace_, path.size(), 1, [&](int64_t first, int64_t steps) {
    output.path.items.insert(output.path.items.end(), &path[first], &path[first] + steps);
  });
  const std::vector<StepRange>& missing = part.search.output().missing.items;
  co_await output.missing.MakeRoom(missing.size());
  for (const StepRange range : missing) AppendRange(range, output.missing.items);
}

}  // namespace viterbi::engine
