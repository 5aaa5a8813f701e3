#include "client/cli/decode/constraints.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "client/cli/input/numbers.h"
#include "client/cli/input/source.h"
#include "client/cli/text.h"

namespace viterbi::cli {

bool ConstraintParser::IsName(std::string_view text) {
  if (known_.empty()) {
    if (names_.has_names) known_.insert(names_.states.begin(), names_.states.end());
    if (names_.has_labels) known_.insert(names_.labels.begin(), names_.labels.end());
    numbers_are_names_ = std::ranges::any_of(
        known_, [](std::string_view name) { return ParseIndex(name).has_value(); });
  }
  return known_.contains(text);
}

absl::Status ConstraintParser::AddStates(std::string_view text, v1::Constraint& constraint) {
  while (true) {
    const size_t end = IsName(text) ? std::string_view::npos : text.find_first_of(",|");
    const std::string_view state = Trimmed(text.substr(0, end));
    const std::optional<int64_t> number = WholeNumber(state);
    if (IsName(state)) {
      constraint.add_names(std::string(state));
    } else if (number && IsName(std::to_string(*number))) {
      constraint.add_names(std::to_string(*number));
    } else if (number && !numbers_are_names_ && *number >= 0 &&
               *number < std::ssize(names_.states)) {
      constraint.add_states(static_cast<int32_t>(*number));
    } else {
      return absl::InvalidArgumentError(fmt::format("{} is not one of the model's states ({})",
                                                    Quoted(state), QuotedList(names_.states)));
    }
    if (end == std::string_view::npos) return absl::OkStatus();
    text.remove_prefix(end + 1);
  }
}

absl::StatusOr<v1::Constraint> ConstraintParser::ParseFlag(std::string_view text) {
  const size_t equals = text.find('=');
  const std::string_view steps = text.substr(0, equals);
  const size_t colon = steps.find(':');
  const int64_t first = ParseIndex(steps.substr(0, colon)).value_or(-1);
  const bool range = colon != std::string_view::npos;
  const int64_t end = range ? ParseIndex(steps.substr(colon + 1)).value_or(-1) : 0;
  v1::Constraint constraint;
  constraint.set_first_step(first);
  if (range) constraint.set_end_step(end);
  const absl::Status status =
      equals == std::string_view::npos || first < 0 || (range && end <= first)
          ? absl::InvalidArgumentError("write STEP=STATE, or FIRST:END=STATE with END after FIRST")
          : AddStates(text.substr(equals + 1), constraint);
  if (status.ok()) return constraint;
  return absl::InvalidArgumentError(
      fmt::format("--constraint {}: {}", Quoted(text), MessageOf(status)));
}

absl::Status ConstraintParser::AddKnownStates(const Block& block, int64_t first_step,
                                              std::vector<v1::Constraint>& constraints) {
  const Block::KnownState* previous = nullptr;
  for (const Block::KnownState& known : block.known_states) {
    if (IsMissingWord(known.text) && !IsName(known.text)) continue;
    if (previous == nullptr || previous->step + 1 != known.step || previous->text != known.text) {
      constraints.emplace_back().set_first_step(first_step + known.step);
      if (const absl::Status status = AddStates(known.text, constraints.back()); !status.ok()) {
        return AtLine(block.LineOf(known.step), MessageOf(status));
      }
    }
    constraints.back().set_end_step(first_step + known.step + 1);
    previous = &known;
  }
  return absl::OkStatus();
}

}  // namespace viterbi::cli
