#pragma once

#include <algorithm>
#include <cstdint>

#include "server/engine/model.h"
#include "server/engine/sequence_decoder.h"

namespace viterbi::jobs {

// Below this effort, about 50 µs, moving work to another thread costs as much as doing it.
inline constexpr double kTinyEffort = 250'000;

// A generous guess at the arithmetic in decoding `steps` in all. It decides only where work runs.
inline double Effort(const engine::Model& model, int64_t steps, int64_t sequences = 1,
                     const engine::SequenceOptions& options = {}) {
  constexpr double kPerStep = 16;
  constexpr double kPerSequence = 1000;
  constexpr double kSumPasses = 8;
  const double states = model.states();
  const double columns = model.columns();
  // A step reads each parameter at most once, which is the better bound for a sparse model.
  const double per_step = std::min(states * (states + kPerStep + columns * columns),
                                   static_cast<double>(model.bytes()) / sizeof(double));
  const bool sums =
      options.confidence || options.posteriors || options.filtered || options.log_likelihood;
  const double passes = 1 + options.n_best + (sums ? kSumPasses : 0);
  return passes * ((per_step + kPerStep) * static_cast<double>(steps + 1) +
                   kPerSequence * static_cast<double>(sequences));
}

}  // namespace viterbi::jobs
