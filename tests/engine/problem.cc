#include "tests/engine/problem.h"

#include <algorithm>
#include <cstdlib>
#include <random>
#include <utility>

#include "server/base/status.h"
#include "server/engine/transitions/given.h"
#include "tests/engine/families.h"

namespace viterbi::engine {
namespace {

bool IsPossible(Shape shape, int from, int to, int states, std::mt19937& random) {
  switch (shape) {
    case Shape::kDense:
    case Shape::kSticky:
      return true;
    case Shape::kHoles:
      return random() % 3 != 0;
    case Shape::kBand:
      return std::abs(from - to) <= 3;
    case Shape::kTwoBands:
      return std::abs(from % (states / 2 + 1) - to % (states / 2 + 1)) <= states / 12 + 1;
    case Shape::kShifts:
      return from == to || (to - from * 4 % states + states) % states < 4;
    case Shape::kScattered:
      return from == to || random() % states < 3;
    case Shape::kChain:
      return to >= from && to <= from + 2;
    case Shape::kCycle:
      return to == (from + 1) % states;
  }
  return false;
}

template <class T>
void Append(std::vector<T>& to, const std::vector<T>& from) {
  to.insert(to.end(), from.begin(), from.end());
}

}  // namespace

std::unique_ptr<const Transitions> Problem::CompileMoves() const {
  return given ? MakeGivenTransitions(states, /*logs=*/true) : MakeTransitions(states, transitions);
}

std::shared_ptr<const Model> Problem::Compile() const {
  return std::make_shared<Model>(initial, final, CompileMoves(),
                                 MakeScores(states, ScoreScale::kLog));
}

Problem MakeProblem(const Recipe& recipe) {
  std::mt19937 random(recipe.seed * 7919 + recipe.states * 31 + static_cast<int>(recipe.shape));
  const auto weight = [&](double spread, double zeros) {
    if (zeros > 0 && random() % 1000 < zeros * 1000) return kImpossible;
    return -spread * static_cast<double>(random() % recipe.levels) / recipe.levels;
  };
  const int states = recipe.states;
  Problem problem;
  problem.states = states;
  for (int from = 0; from < states; ++from) {
    problem.initial.push_back(weight(4, recipe.zero_scores));
    problem.final.push_back(recipe.with_final ? weight(4, 0.3) : 0);
    for (int to = 0; to < states; ++to) {
      const double cost = recipe.shape == Shape::kSticky && from != to ? 8 : 0;
      const bool possible = IsPossible(recipe.shape, from, to, states, random);
      problem.transitions.push_back(possible ? weight(cost > 0 ? 1 : 4, 0) - cost : kImpossible);
    }
    if (recipe.shape == Shape::kSticky) problem.transitions[from * states + from] = 0;
  }
  for (int i = 0; i < recipe.steps * states; ++i) {
    problem.scores.push_back(weight(recipe.spread, recipe.zero_scores));
  }
  for (int i = 0; i < recipe.constraints; ++i) {
    Constraint& constraint = problem.constraints.emplace_back();
    constraint.steps.first = random() % recipe.steps;
    constraint.steps.end =
        std::min<int64_t>(recipe.steps, constraint.steps.first + 1 + random() % 4);
    for (int n = 0; n < states; ++n) constraint.states.push_back(random() % states);
  }
  problem.given = recipe.given;
  // Each step has the first one's shape, and weights of its own.
  for (int i = states * states; recipe.given && i < recipe.steps * states * states; ++i) {
    problem.transitions.push_back(problem.transitions[i % (states * states)] + weight(2, 0));
  }
  return problem;
}

absl::StatusOr<SequenceResult> DecodeWhole(std::shared_ptr<const Model> model, ObservationView view,
                                           const SequenceOptions& options,
                                           std::vector<Constraint> constraints, int workers,
                                           MemoryMeter* meter) {
  SequenceDecoder decoder(std::move(model), options, meter);
  VITERBI_RETURN_IF_ERROR(decoder.Start(view, std::move(constraints)));
  for (bool prepared = false; !prepared;) {
    VITERBI_ASSIGN_OR_RETURN(prepared, decoder.Prepare());
  }
  for (int part = decoder.Split(workers); part-- > 0;) {
    while (!decoder.AdvancePart(part)) {
    }
  }
  while (true) {
    const absl::StatusOr<bool> done = decoder.Advance();
    VITERBI_RETURN_IF_ERROR(done.status());
    if (*done) return std::move(decoder.result());
  }
}

absl::StatusOr<SequenceResult> DecodeWhole(const Problem& problem, const SequenceOptions& options,
                                           int workers) {
  return DecodeWhole(problem.Compile(), problem.view(), options, problem.constraints, workers);
}

absl::Status Drain(StreamDecoder& decoder, StreamUpdate& joined) {
  while (true) {
    const absl::StatusOr<bool> done = decoder.Advance();
    VITERBI_RETURN_IF_ERROR(done.status());
    const StreamUpdate update = decoder.TakeUpdate();
    if (update.first_step != static_cast<int64_t>(joined.settled.size())) {
      return absl::InternalError("an update does not start where the last one ended");
    }
    Append(joined.settled, update.settled);
    Append(joined.forced, update.forced);
    Append(joined.filtered, update.filtered);
    Append(joined.missing, update.missing);
    joined.steps_received = update.steps_received;
    joined.provisional = update.provisional;
    joined.log_probability = update.log_probability;
    if (*done) return absl::OkStatus();
  }
}

absl::StatusOr<StreamUpdate> DecodeInChunks(const Problem& problem, const StreamOptions& options,
                                            int max_chunk, int seed) {
  std::mt19937 random(seed);
  StreamDecoder decoder(problem.Compile(), options);
  VITERBI_RETURN_IF_ERROR(decoder.Constrain(problem.constraints));
  StreamUpdate joined;
  for (int step = 0; step < problem.steps();) {
    const int steps = std::min<int>(random() % (max_chunk + 1), problem.steps() - step);
    // A copy that dies with its chunk shows any reading of it later.
    const auto first = problem.scores.begin() + step * problem.states;
    std::vector<double> chunk(first, first + steps * problem.states);
    ObservationView view = problem.view().Slice(step, steps);
    const auto* tables = static_cast<const double*>(view.step_data.data);
    const std::vector<double> step_data(tables, tables + steps * view.step_data.columns);
    view.data = chunk.data();
    view.step_data.data = step_data.data();
    decoder.Push(view);
    VITERBI_RETURN_IF_ERROR(Drain(decoder, joined));
    step += steps;
  }
  decoder.Close();
  VITERBI_RETURN_IF_ERROR(Drain(decoder, joined));
  return joined;
}

absl::Status CountingMeter::Take(size_t bytes) {
  if (bytes > limit_ - held_) return absl::ResourceExhaustedError("over the test's limit");
  held_ += bytes;
  peak_ = std::max(peak_, held_);
  return absl::OkStatus();
}

}  // namespace viterbi::engine
