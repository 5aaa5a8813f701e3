#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/input/reader.h"
#include "client/cli/output/state_names.h"
#include "viterbi/v1/decode_service.pb.h"

namespace viterbi::cli {

// Turns what users type into constraints. A state is given by name, label or index. Indices count
// only if no name or label is a number, or one column could be read partly as each.
class ConstraintParser {
 public:
  // `names` must outlive this.
  explicit ConstraintParser(const StateNames& names) : names_(names) {}

  // "STEP=STATES" or "FIRST:END=STATES".
  absl::StatusOr<v1::Constraint> ParseFlag(std::string_view text);

  // Appends the block's known states. It starts at `first_step` of its sequence.
  absl::Status AddKnownStates(const Block& block, int64_t first_step,
                              std::vector<v1::Constraint>& constraints);

 private:
  bool IsName(std::string_view text);
  // Takes one state, or several with commas or bars between them.
  absl::Status AddStates(std::string_view text, v1::Constraint& constraint);

  const StateNames& names_;
  // Filled on first use.
  std::set<std::string_view> known_;
  bool numbers_are_names_ = false;
};

}  // namespace viterbi::cli
