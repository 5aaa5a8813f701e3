#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/input/reader.h"
#include "client/cli/output/state_names.h"
#include "common/reading/vocabulary.h"
#include "viterbi/v1/decode_service.pb.h"

namespace viterbi::cli {

// Turns what users type into constraints. A state is given by name, label or index, under the rules
// for symbols.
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
  const reading::Vocabulary& Known();
  // Takes one state, or several with commas or bars between them.
  absl::Status AddStates(std::string_view text, v1::Constraint& constraint);

  const StateNames& names_;
  // The names and labels. Made on first use.
  std::optional<reading::Vocabulary> known_;
};

}  // namespace viterbi::cli
