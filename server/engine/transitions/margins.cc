#include "server/engine/transitions/margins.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace viterbi::engine {

Margins::Margins(const IncomingEdges& incoming)
    : stride_(Padded(incoming.states())), floors_(incoming.states() * stride_, -kImpossible) {
  std::vector<double> weights(incoming.states());
  for (StateId target = 0; target < incoming.states(); ++target) {
    const size_t first = incoming.starts[target], end = incoming.starts[target + 1];
    std::fill(weights.begin(), weights.end(), kImpossible);
    for (size_t i = first; i < end; ++i) weights[incoming.sources[i]] = incoming.log_weights[i];
    for (StateId leader = 0; leader < incoming.states(); ++leader) {
      for (size_t i = first; i < end; ++i) {
        double& floor = floors_[leader * stride_ + incoming.sources[i]];
        if (incoming.sources[i] != target)
          floor = std::min(floor, weights[leader] - incoming.log_weights[i]);
      }
    }
  }
  // One notch lower covers the rounding of huge weights, and keeps the leader itself.
  for (double& floor : floors_) floor = std::nextafter(floor, kImpossible);
}

}  // namespace viterbi::engine
