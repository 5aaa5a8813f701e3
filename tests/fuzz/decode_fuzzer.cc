// Registers a model and decodes with it. A path has the score that it is said to have, obeys the
// constraints, and is the same in a stream or a batch; probabilities sum to 1; all memory is given
// back.

#include <algorithm>
#include <cmath>
#include <set>

#include "hwy/targets.h"
#include "server/convert/reply/result_writer.h"
#include "server/engine/parallel/lane_batch.h"
#include "tests/fuzz/drive.h"

namespace viterbi::fuzz {
namespace {

using engine::ScoredPath;
using Path = std::vector<engine::StateId>;

double LogWeight(const v1::Array& plain, const v1::Array& logs, int index) {
  if (logs.values().empty()) return std::log(plain.values(index));
  return logs.values(index) > -engine::kLogWeightLimit ? logs.values(index) : engine::kImpossible;
}

// Scores a path from the model's message, but for its emissions: those come from a twin whose other
// weights are all 1, held to the path.
class PathScorer {
 public:
  PathScorer(const Problem& problem, int states)
      : problem_(problem),
        moves_(states * states, engine::kImpossible),
        twin_(Twin(problem, states)),
        checked_twin_(twin_, meter_) {
    const v1::Model& model = problem.model;
    const v1::Edges& edges = model.edges();
    for (int edge = 0; edge < edges.sources().values_size(); ++edge) {
      moves_[edges.sources().values(edge) * states + edges.targets().values(edge)] =
          LogWeight(edges.probabilities(), edges.log_weights(), edge);
    }
    for (int cell = 0; !model.has_edges() && cell < states * states; ++cell) {
      moves_[cell] = LogWeight(model.transitions(), model.log_transitions(), cell);
    }
  }

  void RequireOwnScore(const ScoredPath& scored) {
    REQUIRE(std::ssize(scored.states) == checked_twin_.view().steps);
    REQUIRE(std::isfinite(scored.log_probability));
    REQUIRE(std::abs(ScoreOf(scored.states) - scored.log_probability) <= Tolerance(scored));
  }

  // A path that trails a step's leader by 1e9 is rounded at that size.
  double Tolerance(const ScoredPath& scored) const {
    return (problem_.ordinary ? 1e-9 : 1e-3) * (scored.states.size() + 1) +
           1e-12 * std::abs(scored.log_probability);
  }

 private:
  static Problem Twin(const Problem& problem, int states) {
    Problem twin = problem;
    v1::Model& model = twin.model;
    for (const auto clear :
         {&v1::Model::clear_initial, &v1::Model::clear_log_initial, &v1::Model::clear_transitions,
          &v1::Model::clear_log_transitions, &v1::Model::clear_edges, &v1::Model::clear_final,
          &v1::Model::clear_log_final}) {
      (model.*clear)();
    }
    model.mutable_log_initial()->mutable_values()->Resize(states, 0);
    model.mutable_log_transitions()->mutable_values()->Resize(states * states, 0);
    model.mutable_log_transitions()->mutable_shape()->Resize(2, states);
    twin.request.clear_options();
    return twin;
  }

  double ScoreOf(const Path& path) {
    if (path.empty()) return 0;
    const v1::Model& model = problem_.model;
    const int states = checked_twin_.model.state_count;
    double score = LogWeight(model.initial(), model.log_initial(), path[0]);
    if (model.has_final() || model.has_log_final()) {
      score += LogWeight(model.final(), model.log_final(), path.back());
    }
    // The twin keeps the request's constraints, so a path that breaks one has no score.
    const size_t given = checked_twin_.constraints.size();
    for (int64_t step = 0; step < std::ssize(path); ++step) {
      REQUIRE(path[step] >= 0 && path[step] < states);
      if (step > 0) score += moves_[path[step - 1] * states + path[step]];
      checked_twin_.constraints.push_back({{step, step + 1}, {path[step]}});
    }
    const auto emissions = DecodeWhole(checked_twin_, 1, meter_);
    checked_twin_.constraints.resize(given);
    REQUIRE(emissions.ok());
    return score + emissions->best.log_probability;
  }

  const Problem& problem_;
  std::vector<double> moves_;
  const Problem twin_;
  Meter meter_;
  Checked checked_twin_;
};

void CheckBestPaths(const Checked& problem, const engine::SequenceResult& result,
                    PathScorer& scorer) {
  const std::vector<ScoredPath>& paths = result.n_best;
  REQUIRE(std::ssize(paths) <= problem.options.n_best);
  if (problem.options.n_best == 0) return;
  REQUIRE(!paths.empty() && paths[0].states == result.best.states);
  REQUIRE(std::ranges::is_sorted(paths, std::greater(), &ScoredPath::log_probability));
  std::set<Path> distinct;
  for (const ScoredPath& path : paths) REQUIRE(distinct.insert(path.states).second);
  scorer.RequireOwnScore(paths.back());
}

void CheckProbabilities(const Checked& problem, const engine::SequenceResult& result,
                        double tolerance) {
  const size_t steps = problem.view().steps;
  const int states = problem.model.state_count;
  REQUIRE(result.posteriors.size() == problem.options.posteriors * steps * states);
  REQUIRE(result.filtered.size() == problem.options.filtered * steps * states);
  REQUIRE(result.confidence.size() == problem.options.confidence * steps);
  RequireDistributions(result.posteriors, states);
  RequireDistributions(result.filtered, states);
  for (const double share : result.confidence) REQUIRE(share >= 0 && share <= 1);
  if (!result.log_likelihood) return;
  // The sum over paths lies between its largest term, and that times the number of paths.
  const double gain = *result.log_likelihood - result.best.log_probability;
  REQUIRE(gain >= -tolerance && gain <= steps * std::log(states) + tolerance);
}

void CheckReply(const Problem& problem, const Checked& checked,
                const engine::SequenceResult& result, Meter& meter) {
  v1::DecodeResult reply;
  Reservation memory(&meter);
  Sliced writer = convert::WriteResult(checked.model, problem.request.options().path_format(),
                                       result, reply, memory);
  if (!Succeeded(RunToEnd(writer))) return;
  const v1::Path& path = reply.path();
  int64_t steps = path.states_size() + path.names_size();
  if (!path.packed().packed().empty()) steps += path.packed().shape(0);
  for (const v1::Run& run : path.runs()) steps += run.end_step() - run.first_step();
  REQUIRE(steps == checked.view().steps);
}

// Cuts the input into a batch of `count` sequences of one length.
void CheckBatch(const Checked& problem, int count, Meter& meter) {
  const engine::Model& model = *problem.model.engine;
  const int64_t length =
      std::min<int64_t>(problem.view().steps / count, engine::LaneBatch::MaxSteps(model));
  if (length == 0) return;
  const std::vector<int64_t> lengths(count, length);
  std::vector<int64_t> first_steps;
  std::vector<int32_t> group;
  for (int index = 0; index < count; ++index) {
    first_steps.push_back(index * length);
    group.push_back(index);
  }
  Path states(count * length);
  std::vector<double> scores(count);
  engine::LaneBatch abreast(model, {problem.view(), lengths, first_steps, states, scores}, &meter);
  if (!abreast.Decode(group)) return;

  engine::SequenceDecoder alone(problem.model.engine, {});
  for (const int32_t index : group) {
    REQUIRE(alone.Start(problem.view().Slice(first_steps[index], length)).ok() &&
            RunToEnd(alone).ok());
    const ScoredPath& best = alone.result().best;
    REQUIRE(best.log_probability == scores[index]);
    REQUIRE(std::ranges::equal(best.states, std::span(states).subspan(first_steps[index], length)));
  }
}

absl::StatusOr<ScoredPath> DecodeInChunks(const Checked& problem,
                                          const engine::StreamOptions& options, int chunk_steps,
                                          Meter& meter) {
  Stream stream(problem, options, meter);
  VITERBI_RETURN_IF_ERROR(stream.decoder.Constrain(problem.constraints));
  VITERBI_RETURN_IF_ERROR(stream.Push(problem.view(), chunk_steps));
  VITERBI_RETURN_IF_ERROR(stream.Close());
  return ScoredPath{stream.joined.settled, *stream.joined.log_probability};
}

void Check(Choices choices) {
  hwy::SetSupportedTargetsForTest(0);
  const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
  hwy::SetSupportedTargetsForTest(targets[choices.Below(targets.size())]);
  Meter meter(choices.OneIn(16) ? choices.Below(65'536) * 16 : 256 << 20);
  const int workers = choices.OneOf({1, 3});
  const int chunk_steps = choices.OneOf({10'000, 1, 2, 7, 64, 600});
  engine::StreamOptions options = {.provisional = choices.OneIn(4) && chunk_steps > 2};
  if (choices.OneIn(4)) options.max_lag_steps = choices.OneOf({0, 1, 2, 5, 9, 64});
  if (choices.Flag()) options.trellis_bytes = 1 << (8 + choices.Below(10));
  const Problem problem = ChooseProblem(choices, choices.OneIn(32) ? 70'000 : 5'000);
  options.filtered = problem.request.options().filtered();

  const Checked checked(problem, meter);
  if (!Succeeded(checked.status)) return;
  if (choices.OneIn(3)) CheckBatch(checked, 4 + choices.Below(5), meter);
  const auto whole = DecodeWhole(checked, workers, meter);
  const auto streamed = DecodeInChunks(checked, options, chunk_steps, meter);
  const bool both = Succeeded(whole.status()) + Succeeded(streamed.status()) == 2;
  // Which of the paths that are far behind get traced depends on the options.
  const auto is_verdict = [](const absl::Status& status) {
    return !absl::IsResourceExhausted(status) && ReasonOf(status) != "PRECISION_LOST";
  };
  if (is_verdict(whole.status()) && is_verdict(streamed.status())) {
    REQUIRE(whole.ok() == streamed.ok());
  }
  if (!whole.ok()) return;

  PathScorer scorer(problem, checked.model.state_count);
  const double tolerance = scorer.Tolerance(whole->best);
  scorer.RequireOwnScore(whole->best);
  CheckBestPaths(checked, *whole, scorer);
  CheckProbabilities(checked, *whole, tolerance);
  CheckReply(problem, checked, *whole, meter);
  if (!both) return;
  const double loss = whole->best.log_probability - streamed->log_probability;
  REQUIRE(std::abs(loss) <= tolerance);
  if (streamed->states == whole->best.states || options.max_lag_steps) return;
  REQUIRE(!problem.ordinary);
  scorer.RequireOwnScore(*streamed);
}

}  // namespace
}  // namespace viterbi::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  viterbi::fuzz::Check({data, size});
  return 0;
}
