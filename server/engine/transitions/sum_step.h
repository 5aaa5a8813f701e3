#pragma once

#include <cstdint>

#include "server/base/sliced.h"
#include "server/engine/numeric/buffer.h"
#include "server/engine/transitions/sum_kernel.h"
#include "server/engine/transitions/transitions.h"

namespace viterbi::engine {

// One step of the forward or the backward algorithm, on rows from MultiplyAndRescale (see
// weight_rows.h):
//
//   next[j] exp(log_scale()) = the sum over i of row[i] weight[i][j]
//
// A sum so small that terms may have underflowed is redone in logs, so a state stays alive however
// far behind it falls.
//
// It holds its own copy of the weights, which a decode without these options never pays for.
class SumStep {
 public:
  enum class Direction { kForward, kBackward };

  explicit SumStep(MemoryMeter* meter);

  Sliced Build(const Transitions& transitions, Direction direction, Pace& pace);
  bool built() const { return terms_.states > 0; }

  void Apply(const double* row, double* next) { SumOverTerms(terms_, row, next, scratch_.data()); }
  double log_scale() const { return log_scale_; }
  double nanos() const { return nanos_; }

 private:
  SumTerms terms_;
  double log_scale_ = 0;
  double nanos_ = 0;
  Buffer<int64_t> starts_;
  Buffer<StateId> sources_;
  Buffer<double> log_weights_;
  Buffer<double> weights_;
  Buffer<double> scratch_;
};

}  // namespace viterbi::engine
