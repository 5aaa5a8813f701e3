#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "server/base/sliced.h"
#include "server/engine/model.h"
#include "server/engine/numeric/buffer.h"
#include "server/engine/numeric/random.h"

namespace viterbi::engine {

struct SampleOptions {
  int64_t steps = 0;
  int64_t sequences = 1;
  uint64_t seed = 0;
  // Goes on past `steps`, by at most 100 steps a state, until `final` allows a sequence to end.
  bool until_final = false;
};

// Draws sequences from a model, whose weights need not be normalised. A sequence ends early at a
// state with no way out. Time and memory follow the model's moves and the result.
class Sampler {
 public:
  // `model` must outlive it.
  Sampler(const Model& model, const SampleOptions& options, MemoryMeter* meter);

  // Runs a slice. True once the results are ready. INVALID_ARGUMENT (BAD_OPTION) if the model's
  // moves vary by step.
  absl::StatusOr<bool> Advance();

  // The sequences lie end to end.
  std::span<const int64_t> lengths() const { return lengths_.items; }
  std::span<const StateId> states() const { return states_.items; }
  // [step][column]. A draw beyond what a column accepts is moved to the nearest value that it does.
  std::span<const double> values() const { return values_.items; }

 private:
  Sliced Run();
  Sliced ListMoves();
  Sliced DrawPath(std::span<const double> initial_sums);
  Sliced DrawObservations();

  const Model& model_;
  const SampleOptions options_;
  MemoryMeter* const meter_;
  Random random_;
  Pace pace_;
  // State i's moves are those in [first_move_[i], first_move_[i + 1]).
  MeteredVector<int64_t> first_move_{meter_};
  MeteredVector<StateId> targets_{meter_};
  MeteredVector<double> running_sums_{meter_};
  MeteredVector<int64_t> lengths_{meter_};
  MeteredVector<StateId> states_{meter_};
  MeteredVector<double> values_{meter_};
  Sliced work_ = Run();
};

}  // namespace viterbi::engine
