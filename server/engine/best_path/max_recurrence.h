#pragma once

#include "server/engine/input/input.h"
#include "server/engine/input/scorer.h"
#include "server/engine/model.h"
#include "server/engine/numeric/backoff.h"
#include "server/engine/numeric/buffer.h"
#include "server/engine/parallel/lane_split.h"
#include "server/engine/trellis/trellis.h"

namespace viterbi::engine {

// Viterbi's recurrence: each row holds the score of the best path into each state.
class MaxRecurrence : public Recurrence {
 public:
  MaxRecurrence(const Model& model, const Input& input, Record record, MemoryMeter* meter);

  size_t record_bytes() const override { return record_bytes_; }
  absl::Status Advance(Run& run) override;
  void Trim() override {
    scorer_.Trim();
    scratch_.Release();
  }

  Scorer& scorer() { return scorer_; }

 private:
  bool TryLaneSplit(Run& run);

  const Model& model_;
  const Input& input_;
  Record record_;
  size_t record_bytes_;
  size_t scratch_bytes_;
  double step_nanos_;
  Scorer scorer_;
  Buffer<std::byte> scratch_;
  Backoff kernel_backoff_;
  LaneSplit lane_split_;
  Backoff lane_split_backoff_;
};

}  // namespace viterbi::engine
