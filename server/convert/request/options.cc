#include "server/convert/request/options.h"

#include <limits>
#include <span>

#include "absl/strings/str_format.h"
#include "server/convert/output_fields.h"
#include "server/convert/request/observed_values.h"
#include "server/convert/status.h"

namespace viterbi::convert {
namespace {

// `filtered` and `max_lag` each add a float64 per state to a checkpoint, which shares a 4 MiB reply
// with kReplyBytes.
constexpr int32_t kMaxNumbersInCheckpoint = 360'000;

absl::Status BadOption(const std::string& message) {
  return WithReason(absl::InvalidArgumentError(message), "BAD_OPTION");
}

absl::Status CheckFormat(v1::PathFormat format) {
  if (v1::PathFormat_IsValid(format)) return absl::OkStatus();
  return BadOption(absl::StrFormat("path_format is %d, which is no PathFormat", format));
}

// The states that a name stands for: its own, or else those with that label. Empty if there are
// none.
std::span<const engine::StateId> StatesNamed(const CompiledModel& model, const std::string& name,
                                             engine::StateId& own) {
  own = model.states.Find(name);
  if (own != NameTable::kAbsent) return {&own, 1};
  const int32_t label = model.labels.Find(name);
  if (label == NameTable::kAbsent) return {};
  return model.states_of_label[label];
}

// Checks `message`, and calls take(span of states) for each state or name that it lists.
absl::Status ReadConstraint(const CompiledModel& model, const v1::Constraint& message, int index,
                            const auto& take) {
  const int64_t first = message.first_step();
  const auto refuse = [&](const std::string& cause) {
    return WithReason(absl::InvalidArgumentError(
                          absl::StrFormat("constraints[%d], at step %d: %s", index, first, cause)),
                      "BAD_CONSTRAINT", first);
  };
  if (first < 0 || first == std::numeric_limits<int64_t>::max()) {
    return refuse("there is no such step; steps count from 0");
  }
  if (message.has_end_step() && message.end_step() <= first) {
    return refuse(
        absl::StrFormat("end_step is %d, but must be one past the last step", message.end_step()));
  }
  if (message.states().empty() && message.names().empty()) {
    return refuse("no state is allowed; give states or names");
  }

  const auto take_named = [&](const std::string& name) {
    engine::StateId own = 0;
    const auto named = StatesNamed(model, name, own);
    take(named);
    return named.empty() ? refuse("the model has no state or label " + Quoted(name))
                         : absl::OkStatus();
  };
  const std::optional<bool> states = AreNames(model.state_numbering, message.integers());
  const std::optional<bool> labels = AreNames(model.label_numbering, message.integers());
  for (const int32_t state : message.states()) {
    if (!states || !labels) {
      return refuse(absl::StrFormat(
          R"(the model's states are named or labelled by numbers; for a name write "%d" or pass )"
          R"(symbols="names", and for an index from 0 pass symbols="indices")",
          state));
    }
    if (*states || *labels) {
      VITERBI_RETURN_IF_ERROR(take_named(std::to_string(state)));
    } else if (state >= 0 && state < model.state_count) {
      take(std::span(&state, 1));
    } else {
      return refuse(absl::StrFormat("there is no state %d; the model's are 0 to %d", state,
                                    model.state_count - 1));
    }
  }
  for (const std::string& name : message.names()) VITERBI_RETURN_IF_ERROR(take_named(name));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<engine::SequenceOptions> ToSequenceOptions(const v1::DecodeOptions& options) {
  VITERBI_RETURN_IF_ERROR(CheckFormat(options.path_format()));
  if (options.n_best() < 0 || options.n_best() > engine::kMaxBestPaths) {
    return BadOption(absl::StrFormat("n_best is %d, but must be 0 to %d", options.n_best(),
                                     engine::kMaxBestPaths));
  }
  engine::SequenceOptions asked{.n_best = options.n_best()};
  for (const engine::Output& output : engine::kOutputs) {
    asked.*output.asked = IsAsked(options, output);
  }
  return asked;
}

absl::StatusOr<engine::StreamOptions> ToStreamOptions(const CompiledModel& model,
                                                      const v1::StreamConfig& config) {
  VITERBI_RETURN_IF_ERROR(CheckFormat(config.path_format()));
  if (config.max_lag() < 0) {
    return BadOption(absl::StrFormat("max_lag is %d, but must not be negative", config.max_lag()));
  }
  const int rows = config.resumable() ? config.filtered() + config.has_max_lag() : 0;
  if (rows > 0 && model.state_count > kMaxNumbersInCheckpoint / rows) {
    return BadOption(absl::StrFormat(
        "resumable and %s combine for at most %d states, and the model has %d",
        rows == 2 ? "both filtered and max_lag" : (config.filtered() ? "filtered" : "max_lag"),
        kMaxNumbersInCheckpoint / rows, model.state_count));
  }
  engine::StreamOptions options{.provisional = config.provisional(),
                                .resumable = config.resumable()};
  for (const engine::Output& output : engine::kOutputs) {
    if (output.asked_of_stream) options.*output.asked_of_stream = IsAsked(config, output);
  }
  if (config.has_max_lag()) options.max_lag_steps = config.max_lag();
  return options;
}

absl::StatusOr<std::vector<engine::Constraint>> ToConstraints(
    const CompiledModel& model, const google::protobuf::RepeatedPtrField<v1::Constraint>& messages,
    Reservation& memory) {
  constexpr size_t kSmallestAllocation = 32;
  std::vector<size_t> states(messages.size());
  size_t bytes = 0;
  for (int i = 0; i < messages.size(); ++i) {
    VITERBI_RETURN_IF_ERROR(
        ReadConstraint(model, messages[i], i, [&](auto some) { states[i] += some.size(); }));
    bytes += sizeof(engine::Constraint) + kSmallestAllocation + states[i] * sizeof(engine::StateId);
  }
  VITERBI_RETURN_IF_ERROR(memory.Grow(bytes));
  std::vector<engine::Constraint> constraints;
  constraints.reserve(messages.size());
  for (int i = 0; i < messages.size(); ++i) {
    const int64_t first = messages[i].first_step();
    constraints.push_back(
        {{first, messages[i].has_end_step() ? messages[i].end_step() : first + 1}, {}});
    auto& allowed = constraints.back().states;
    allowed.reserve(states[i]);
    VITERBI_RETURN_IF_ERROR(ReadConstraint(model, messages[i], i, [&](auto some) {
      allowed.insert(allowed.end(), some.begin(), some.end());
    }));
  }
  return constraints;
}

}  // namespace viterbi::convert
