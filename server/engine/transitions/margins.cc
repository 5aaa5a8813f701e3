#include "server/engine/transitions/margins.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace viterbi::engine {

Margins::Margins(const Columns& columns)
    : stride_(Padded(columns.states())), floors_(columns.states() * stride_, -kImpossible) {
  std::vector<double> weights(columns.states());
  for (StateId target = 0; target < columns.states(); ++target) {
    const size_t first = columns.starts[target], end = columns.starts[target + 1];
    std::fill(weights.begin(), weights.end(), kImpossible);
    for (size_t i = first; i < end; ++i) weights[columns.sources[i]] = columns.log_weights[i];
    for (StateId leader = 0; leader < columns.states(); ++leader) {
      for (size_t i = first; i < end; ++i) {
        double& floor = floors_[leader * stride_ + columns.sources[i]];
        if (columns.sources[i] != target)
          floor = std::min(floor, weights[leader] - columns.log_weights[i]);
      }
    }
  }
  // One notch lower covers the rounding of huge weights, and keeps the leader itself.
  for (double& floor : floors_) floor = std::nextafter(floor, kImpossible);
}

}  // namespace viterbi::engine
