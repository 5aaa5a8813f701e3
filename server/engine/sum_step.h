#pragma once

#include <cstdint>

#include "server/engine/memory.h"
#include "server/engine/sum_kernel.h"
#include "server/engine/task.h"
#include "server/engine/transitions.h"

namespace viterbi::engine {

// One step of the forward or the backward algorithm, on padded rows of logs whose largest is 0:
//
//   next[j] = log of the sum over i of exp(row[i] + log_weight[i][j])
//
// It is a matrix product of plain probabilities. A sum so small that terms may have underflowed is
// redone in logs, so a state stays alive however far behind it falls.
//
// It holds its own copy of the weights, which a decode without these options never pays for.
class SumStep {
 public:
  enum class Direction { kForward, kBackward };

  explicit SumStep(MemoryMeter* meter);

  Task Build(const Transitions& transitions, Direction direction, Pace& pace);
  bool built() const { return terms_.groups > 0; }

  // `next` may be `row`.
  void Apply(const double* row, double* next) { SumOverTerms(terms_, row, next, scratch_.data()); }
  double nanos() const { return 50 + 10 * terms_.groups + 0.7 * starts_[terms_.groups]; }

 private:
  SumTerms terms_;
  Buffer<int64_t> starts_;
  Buffer<StateId> sources_;
  Buffer<double> log_weights_;
  Buffer<double> weights_;
  Buffer<double> log_scales_;
  Buffer<double> scratch_;
};

}  // namespace viterbi::engine
