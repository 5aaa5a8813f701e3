#pragma once

#include <array>

#include "server/engine/numeric/buffer.h"
#include "server/engine/options.h"
#include "server/engine/posterior/forward.h"

namespace viterbi::engine {

// The forward-backward algorithm over a whole Input. Beyond its results, it needs memory in
// proportion to the root of the length.
class ForwardBackward {
 public:
  ForwardBackward(const Model& model, const Input& input, const SequenceOptions& options,
                  Pace& pace, MemoryMeter* meter);

  // Empties its part of `result` and asks for that part's memory, before any work.
  absl::Status Reserve(SequenceResult& result);
  // Fills in what the options ask for. `result` must hold the best path.
  Sliced Run(SequenceResult& result);

 private:
  bool looks_back() const { return LastPass(options_) == Pass::kBackward; }
  bool gives_likelihood() const { return looks_back() || options_.log_likelihood; }
  Sliced RunBackward(SequenceResult& result);

  const Model& model_;
  const Input& input_;
  SequenceOptions options_;
  Pace& pace_;
  Forward forward_;
  const SumStep* backward_ = nullptr;
  // Two padded rows.
  Buffer<double> rows_;
  Buffer<double> sum_scratch_;
  // For each of kOutputs. Forward pays for what it fills.
  std::array<Reservation, std::size(kOutputs)> reservations_;
};

}  // namespace viterbi::engine
