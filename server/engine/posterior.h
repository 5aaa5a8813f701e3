#pragma once

#include "server/engine/filter.h"
#include "server/engine/memory.h"
#include "server/engine/sequence_decoder.h"
#include "server/engine/sum_step.h"

namespace viterbi::engine {

// The forward-backward algorithm over a whole Input. Beyond its results, it needs memory in
// proportion to the root of the length.
class Posterior {
 public:
  Posterior(const Model& model, const Input& input, const SequenceOptions& options, Pace& pace,
            MemoryMeter* meter);

  // Empties its part of `result` and asks for that part's memory, before any work.
  absl::Status Reserve(SequenceResult& result);
  // Fills in what the options ask for. `result` must hold the best path.
  Task Run(SequenceResult& result);

 private:
  bool looks_back() const { return options_.confidence || options_.posteriors; }
  bool gives_likelihood() const { return looks_back() || options_.log_likelihood; }
  Task RunBackward(SequenceResult& result);

  const Model& model_;
  const Input& input_;
  SequenceOptions options_;
  Pace& pace_;
  Filter filter_;
  SumStep backward_;
  // Two padded rows.
  Buffer<double> rows_;
  Reservation confidence_reservation_;
  Reservation posteriors_reservation_;
};

}  // namespace viterbi::engine
