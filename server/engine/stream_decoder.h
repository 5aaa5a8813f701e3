#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "server/base/memory.h"
#include "server/engine/best_path/lag_limiter.h"
#include "server/engine/best_path/path_search.h"
#include "server/engine/input/observations.h"
#include "server/engine/model.h"
#include "server/engine/options.h"
#include "server/engine/posterior/forward.h"

namespace viterbi::engine {

// Decodes one sequence as it arrives, in short pieces of work. Chunk boundaries never affect the
// path. Use from one thread at a time. After a failure only TakeUpdate may be called.
class StreamDecoder {
 public:
  // Shares `model`, so deleting it from the registry cannot disturb a stream. `meter` must outlive
  // the decoder; null means no limit.
  StreamDecoder(std::shared_ptr<const Model> model, const StreamOptions& options,
                MemoryMeter* meter = nullptr);
  StreamDecoder(const StreamDecoder&) = delete;
  StreamDecoder& operator=(const StreamDecoder&) = delete;

  // Before anything else: goes on from a checkpoint of the same model and options, repeating no
  // output. INVALID_ARGUMENT if its numbers cannot be a checkpoint of this model.
  absl::Status Resume(const StreamCheckpoint& checkpoint);

  // Between chunks. INVALID_ARGUMENT if a constraint names a step that is already consumed.
  absl::Status Constrain(std::vector<Constraint> constraints);

  // Each starts work for Advance; the previous work must be done. What `chunk` points to must stay
  // until Advance returns true or fails.
  void Push(ObservationView chunk);
  void Close();

  // Works for about 100 µs at most, or one step if that takes longer. True once the chunk is
  // consumed and every step on which all surviving paths agree has settled, or after Close, once
  // the whole path has. Fails as SequenceDecoder::Advance does, with absolute steps.
  absl::StatusOr<bool> Advance();

  // May be called after any Advance, so that a long chunk's output need not pile up. The meter
  // stops counting what is taken.
  StreamUpdate TakeUpdate();
  // The size of what TakeUpdate would return.
  size_t update_bytes() const;

  // Between chunks, if the stream is `resumable`.
  StreamCheckpoint Checkpoint() const;
  // The absolute step at which the next chunk starts.
  int64_t next_step() const { return input_.end(); }
  int64_t unsettled_steps() const { return search_.unsettled_steps(); }

 private:
  absl::Status StartOnce();
  Sliced ConsumeChunk();
  Sliced FindPath();
  Sliced Guess();
  Sliced Finish();
  // Whether a resumed stream has yet to get back to where it broke.
  bool catching_up() const { return input_.end() < origin_.steps_received; }

  std::shared_ptr<const Model> model_;
  StreamOptions options_;
  bool keeps_input_;
  // Where the stream began; all zeros unless it was resumed.
  StreamCheckpoint origin_;
  bool started_ = false;
  Pace pace_;
  Input input_;
  PathSearch search_;
  std::optional<Forward> forward_;
  std::optional<LagLimiter> lag_limiter_;

  // What TakeUpdate has handed out so far.
  int64_t steps_taken_ = 0;
  int64_t steps_reported_ = 0;
  MeteredVector<StateId> provisional_;
  bool chunk_is_done_ = false;
  std::optional<double> log_probability_;
  Sliced task_;
};

}  // namespace viterbi::engine
