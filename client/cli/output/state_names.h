#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "viterbi/v1/model_service.pb.h"

namespace viterbi::cli {

// What to call a model's states. Nothing here is escaped.
struct StateNames {
  explicit StateNames(const v1::GetModelResponse& model);

  // For each state its name, or else its index.
  std::vector<std::string> states;
  // The distinct labels. Without any in the model, each state is its own.
  std::vector<std::string> labels;
  // For each state an index into `labels`.
  std::vector<int32_t> label_of;
  // Whether the model gives them.
  bool has_names;
  bool has_labels;
};

}  // namespace viterbi::cli
