#include "client/cli/output/state_names.h"

#include <string_view>
#include <unordered_map>

namespace viterbi::cli {

StateNames::StateNames(const v1::GetModelResponse& model)
    : states(model.schema().states().begin(), model.schema().states().end()),
      has_names(!states.empty()),
      has_labels(!model.schema().labels().empty()) {
  const int count = model.info().state_count();
  while (std::ssize(states) < count) states.push_back(std::to_string(states.size()));
  std::unordered_map<std::string_view, int32_t> index;
  for (int state = 0; state < count; ++state) {
    const std::string& label = has_labels ? model.schema().labels(state) : states[state];
    label_of.push_back(has_labels ? index.emplace(label, index.size()).first->second : state);
    if (label_of.back() == std::ssize(labels)) labels.push_back(label);
  }
}

}  // namespace viterbi::cli
