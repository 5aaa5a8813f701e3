#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "server/engine/input/input.h"
#include "server/engine/input/scorer.h"
#include "server/engine/model.h"
#include "server/engine/numeric/backoff.h"
#include "server/engine/numeric/buffer.h"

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
// stretches, get a vector lane each. It gives what SequenceDecoder gives, bit for bit.
class LaneBatch {
 public:
  // With fewer sequences than this, the idle lanes cost more than the others save.
  static constexpr int kLeastSequences = kGroup / 2;

  // The longest sequence that it takes; 0 if `model` does not suit.
  static int MaxSteps(const Model& model);

  // Everything given must outlive it. Use from one thread at a time.
  LaneBatch(const Model& model, const JoinedBatch& batch, MemoryMeter* meter);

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

// Sorts a batch's sequences into groups for LaneBatch: from LaneBatch::kLeastSequences to kGroup of
// one length. Every other sequence is a group by itself.
class LengthGroups {
 public:
  static constexpr size_t kBytesPerSequence = 2 * sizeof(int32_t);

  // `max_steps` is LaneBatch::MaxSteps. No length is negative.
  LengthGroups(std::span<const int64_t> lengths, int max_steps);

  int64_t size() const { return std::ssize(starts_) - 1; }
  // The indices of a group's sequences.
  std::span<const int32_t> operator[](int64_t group) const {
    return {order_.data() + starts_[group], order_.data() + starts_[group + 1]};
  }

 private:
  void AddWindow(std::span<const int64_t> lengths, int first, int end, int max_steps);

  std::vector<int32_t> order_;
  // In `order_`, and then its end.
  std::vector<int32_t> starts_;
};

}  // namespace viterbi::engine
