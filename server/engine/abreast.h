#pragma once

#include <cstdint>
#include <span>

#include "server/engine/backoff.h"
#include "server/engine/input.h"
#include "server/engine/memory.h"
#include "server/engine/model.h"
#include "server/engine/scorer.h"

namespace viterbi::engine {

// Sequences laid end to end, and where their results go. Owns nothing.
struct JoinedBatch {
  ObservationView observations;
  std::span<const int64_t> lengths;
  std::span<const int64_t> first_steps;
  // Laid out like the observations.
  std::span<StateId> states;
  std::span<double> log_probabilities;
};

// Speeds up a batch for a model of few states: sequences of one length, too short to be cut into
// Stretches, get a vector lane each. It gives what SequenceDecoder gives, bit for bit.
class Abreast {
 public:
  // With fewer sequences than this, the idle lanes cost more than the others save.
  static constexpr int kLeastSequences = kGroup / 2;

  // The longest sequence that it takes; 0 if `model` does not suit.
  static int MaxSteps(const Model& model);

  // Everything given must outlive it. Use from one thread at a time.
  Abreast(const Model& model, const JoinedBatch& batch, MemoryMeter* meter);

  // Decodes the sequences of one of LengthGroups' groups. False, with nothing written, if they must
  // be decoded one by one: for a bad or missing value, an outlier, no path or no memory.
  bool Decode(std::span<const int32_t> group);

 private:
  bool TryDecode(std::span<const int32_t> group);
  bool Forward(const LaneStarts& starts, int steps);
  bool FirstStep(const double* scores);

  const Model& model_;
  JoinedBatch batch_;
  size_t record_bytes_;
  Backoff backoff_;
  // The scorer reads the batch instead.
  Input no_input_;
  Scorer scorer_;
  // [state][kGroup]
  Buffer<double> rows_;
  ExactSum totals_[kGroup];
  // Of the steps after the first, `lane_steps_` to a lane.
  Buffer<std::byte> records_;
  int lane_steps_ = 0;
};

}  // namespace viterbi::engine
