#pragma once

#include "server/engine/numeric/aligned.h"
#include "server/engine/transitions/kernels.h"

namespace viterbi::engine {

// How far each state may trail each leader and still be the best way into some other state. Source
// i loses to leader b everywhere if row[i] + log_weight[i][j] < log_weight[b][j] for every j ≠ i.
// Takes the cube of the number of states to build.
class Margins {
 public:
  explicit Margins(const IncomingEdges& incoming);

  // A padded row: a source at or below its floor need not be tried, but for staying where it is.
  const double* floors(StateId leader) const { return &floors_[leader * stride_]; }
  size_t bytes() const { return BytesOf(floors_); }

 private:
  size_t stride_;
  AlignedDoubles floors_;
};

}  // namespace viterbi::engine
