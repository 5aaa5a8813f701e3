#include "server/convert/model/transitions.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "server/convert/status.h"
#include "server/engine/transitions/given.h"
#include "server/engine/transitions/kernels.h"

namespace viterbi::convert {
namespace {

size_t IncomingBytes(size_t states, size_t moves) {
  return 2 * states * sizeof(size_t) + moves * (sizeof(engine::StateId) + sizeof(double));
}

struct Sums {
  explicit Sums(int states) : rows(states), columns(states) {}

  void Add(int source, int target, double probability) {
    rows[source] += probability;
    columns[target] += probability;
  }

  std::vector<double> rows;
  std::vector<double> columns;
};

absl::Status CheckRows(const Sums& sums, std::span<const double> log_final, bool from_edges) {
  const auto row_text = [&](size_t row) {
    return from_edges ? absl::StrFormat("edges.probabilities out of state %d sum to %.9g", row,
                                        sums.rows[row])
                      : absl::StrFormat("transitions[%d] sums to %.9g", row, sums.rows[row]);
  };
  const auto is_one = [](double tolerance) {
    return [tolerance](double sum) { return std::abs(sum - 1) <= tolerance; };
  };

  const auto uneven = std::ranges::find_if_not(sums.rows, is_one(1e-6));
  if (uneven != sums.rows.end() && std::ranges::all_of(sums.columns, is_one(1e-9))) {
    return BadModel(absl::StrFormat(
        "%s, while the moves into every state sum to 1, so the matrix looks transposed; %s",
        row_text(uneven - sums.rows.begin()),
        from_edges ? "swap sources and targets" : "each row holds the moves out of one state"));
  }
  for (size_t row = 0; row < sums.rows.size(); ++row) {
    const double with_final = sums.rows[row] + (log_final.empty() ? 0 : std::exp(log_final[row]));
    if (is_one(kSumTolerance)(sums.rows[row]) || is_one(kSumTolerance)(with_final)) continue;
    return BadModel(absl::StrFormat(
        "%s%s, not 1; these are the moves out of one state. Set \"unnormalized\": true for a "
        "trimmed matrix or a dead-end state",
        row_text(row),
        log_final.empty() ? "" : absl::StrFormat(" (%.9g with its final weight)", with_final)));
  }
  return absl::OkStatus();
}

absl::StatusOr<engine::IncomingEdges> ReadMatrix(const v1::Model& model,
                                                 std::span<const double> log_final,
                                                 ParameterReader& reader) {
  VITERBI_ASSIGN_OR_RETURN(
      Parameter weights,
      reader.ReadEither({"transitions", model.has_transitions()}, model.transitions(),
                        {"log_transitions", model.has_log_transitions()}, model.log_transitions(),
                        "KK"));
  const int states = reader.length('K');
  if (!weights.is_log && !reader.unnormalized()) {
    Sums sums(states);
    const double* probability = weights.values.data();
    for (int source = 0; source < states; ++source) {
      for (int target = 0; target < states; ++target) sums.Add(source, target, *probability++);
    }
    VITERBI_RETURN_IF_ERROR(CheckRows(sums, log_final, /*from_edges=*/false));
  }
  VITERBI_RETURN_IF_ERROR(reader.TakeLogs(weights));
  const size_t moves =
      weights.values.size() - std::ranges::count(weights.values, engine::kImpossible);
  VITERBI_RETURN_IF_ERROR(reader.scratch().Grow(IncomingBytes(states, moves)));
  return engine::IncomingEdges(states, weights.values);
}

// Chains each source's edges, so that the check takes linear time and no hashing.
absl::Status CheckNoRepeats(int states, std::span<const engine::Edge> edges) {
  constexpr int32_t kNone = -1;
  std::vector<int32_t> first_from(states, kNone);
  std::vector<int32_t> next(edges.size());
  for (auto index = static_cast<int32_t>(edges.size()) - 1; index >= 0; --index) {
    next[index] = std::exchange(first_from[edges[index].source], index);
  }
  std::vector<int32_t> last_into(states, kNone);
  for (int source = 0; source < states; ++source) {
    for (int32_t index = first_from[source]; index != kNone; index = next[index]) {
      const int32_t earlier = std::exchange(last_into[edges[index].target], index);
      if (earlier == kNone || edges[earlier].source != source) continue;
      return BadModel(absl::StrFormat("edges[%d] repeats edges[%d]: both go from state %d to %d",
                                      index, earlier, source, edges[index].target));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<engine::IncomingEdges> ReadEdges(const v1::Edges& message,
                                                std::span<const double> log_final,
                                                ParameterReader& reader) {
  VITERBI_ASSIGN_OR_RETURN(const Parameter sources, reader.Read("edges.sources", message.sources(),
                                                                "E", ParameterRange::kStateIndex));
  VITERBI_ASSIGN_OR_RETURN(const Parameter targets, reader.Read("edges.targets", message.targets(),
                                                                "E", ParameterRange::kStateIndex));
  VITERBI_ASSIGN_OR_RETURN(
      Parameter weights,
      reader.ReadEither({"edges.probabilities", message.has_probabilities()},
                        message.probabilities(), {"edges.log_weights", message.has_log_weights()},
                        message.log_weights(), "E"));
  const int states = reader.length('K');
  const size_t count = reader.length('E');
  // The engine sorts a copy of the edges.
  VITERBI_RETURN_IF_ERROR(
      reader.scratch().Grow(2 * count * sizeof(engine::Edge) + IncomingBytes(states, count)));
  std::vector<engine::Edge> edges(count);
  for (size_t i = 0; i < count; ++i) {
    edges[i].source = static_cast<engine::StateId>(sources.values[i]);
    edges[i].target = static_cast<engine::StateId>(targets.values[i]);
  }
  VITERBI_RETURN_IF_ERROR(CheckNoRepeats(states, edges));
  if (!weights.is_log && !reader.unnormalized()) {
    Sums sums(states);
    for (size_t i = 0; i < count; ++i) {
      sums.Add(edges[i].source, edges[i].target, weights.values[i]);
    }
    VITERBI_RETURN_IF_ERROR(CheckRows(sums, log_final, /*from_edges=*/true));
  }
  VITERBI_RETURN_IF_ERROR(reader.TakeLogs(weights));
  for (size_t i = 0; i < count; ++i) edges[i].log_weight = weights.values[i];
  return engine::IncomingEdges(states, std::span<const engine::Edge>(edges));
}

absl::StatusOr<std::unique_ptr<const engine::Transitions>> CompileGiven(
    const v1::GivenTransitions& message, int states) {
  if (message.scale() != v1::Scores::LOG && message.scale() != v1::Scores::PROBABILITY) {
    return BadModel("given_transitions.scale is required, and must be LOG or PROBABILITY");
  }
  if (states > engine::kMaxGivenStates) {
    return BadModel(absl::StrFormat(
        "given_transitions is for at most %d states, since a step's table must fit in a message; "
        "the model has %d",
        engine::kMaxGivenStates, states));
  }
  return engine::MakeGivenTransitions(states, message.scale() == v1::Scores::LOG);
}

}  // namespace

absl::StatusOr<std::unique_ptr<const engine::Transitions>> CompileTransitions(
    const v1::Model& model, std::span<const double> log_final, ParameterReader& reader) {
  VITERBI_RETURN_IF_ERROR(CheckExactlyOne({{"transitions", model.has_transitions()},
                                           {"log_transitions", model.has_log_transitions()},
                                           {"edges", model.has_edges()},
                                           {"given_transitions", model.has_given_transitions()}}));
  if (model.has_given_transitions()) {
    return CompileGiven(model.given_transitions(), reader.length('K'));
  }
  Reservation& scratch = reader.scratch();
  const size_t held = scratch.bytes();
  VITERBI_ASSIGN_OR_RETURN(const engine::IncomingEdges incoming,
                           model.has_edges() ? ReadEdges(model.edges(), log_final, reader)
                                             : ReadMatrix(model, log_final, reader));
  scratch.ShrinkTo(held + IncomingBytes(incoming.states(), incoming.sources.size()));
  VITERBI_ASSIGN_OR_RETURN(auto transitions,
                           engine::MakeKernel(incoming, scratch, reader.limits().sums_meter));
  VITERBI_RETURN_IF_ERROR(scratch.Resize(held + transitions->traits().bytes));
  return transitions;
}

}  // namespace viterbi::convert
