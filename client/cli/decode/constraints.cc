#include "client/cli/decode/constraints.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "client/cli/input/source.h"
#include "common/reading/cells.h"
#include "common/text.h"

namespace viterbi::cli {

const reading::Vocabulary& ConstraintParser::Known() {
  if (known_) return *known_;
  NameTable names(names_.states.size() + names_.labels.size());
  for (size_t i = 0; names_.has_names && i < names_.states.size(); ++i) names.Add(names_.states[i]);
  for (size_t i = 0; names_.has_labels && i < names_.labels.size(); ++i)
    names.Add(names_.labels[i]);
  const int32_t named = names.size();
  return known_.emplace(names_.states.size(), std::move(names), named,
                        reading::Vocabulary::kRefused);
}

absl::Status ConstraintParser::AddStates(std::string_view text, v1::Constraint& constraint) {
  const reading::Vocabulary& known = Known();
  while (true) {
    const size_t end =
        known.FindName(text) >= 0 ? std::string_view::npos : text.find_first_of(",|");
    const std::string_view state = Trimmed(text.substr(0, end));
    if (const int32_t name = known.FindName(state); name >= 0) {
      constraint.add_names(known.tokens()[name]);
    } else if (const int32_t index = known.FindIndex(state); index >= 0) {
      constraint.add_states(index);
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
    if (reading::IsMissingWord(known.text) && Known().FindName(known.text) < 0) continue;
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
