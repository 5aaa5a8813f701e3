#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "server/base/memory.h"
#include "server/engine/best_path/path_search.h"
#include "server/engine/input/observations.h"
#include "server/engine/model.h"
#include "server/engine/options.h"

namespace viterbi::engine {

class NBest;
class WorkerSplit;
class ForwardBackward;

// Decodes whole sequences, one after another, in short pieces of work. Reusing one decoder makes a
// short sequence cost no allocation. Use from one thread at a time, but for AdvancePart.
class SequenceDecoder {
 public:
  // `meter` must outlive the decoder; null means no limit.
  SequenceDecoder(std::shared_ptr<const Model> model, const SequenceOptions& options,
                  MemoryMeter* meter = nullptr);
  ~SequenceDecoder();

  // Drops the previous sequence, finished or failed, and asks the meter for the result's memory.
  // What `observations` points to must stay until Advance returns true or fails.
  // INVALID_ARGUMENT if a constraint reaches past the last step.
  absl::Status Start(ObservationView observations, std::vector<Constraint> constraints = {});

  // Optional: sorts out the constraints, a slice at a time. True once that is done.
  absl::StatusOr<bool> Prepare();

  // Optional, once Prepare is done: cuts a long sequence into up to `workers` parts and returns
  // their number, or 0 where that would gain nothing. Call AdvancePart for each part until it
  // returns true, different parts on different threads if wanted, and only then call Advance.
  int Split(int workers);
  bool AdvancePart(int part);

  // Works for about 100 µs at most, or one step if that takes longer. True once `result` is whole,
  // and then Start is next.
  // Fails with the step: INVALID_ARGUMENT for a bad value, FAILED_PRECONDITION if no path exists.
  absl::StatusOr<bool> Advance();

  // Valid until the next Start. The caller may move from it.
  SequenceResult& result() { return result_; }

 private:
  Sliced Run();
  void MoveOutputToResult(const ExactSum& score);

  std::shared_ptr<const Model> model_;
  MemoryMeter* meter_;
  Pace pace_;
  Input input_;
  PathSearch search_;
  // Each is there only if wanted.
  std::unique_ptr<NBest> n_best_;
  std::unique_ptr<ForwardBackward> forward_backward_;
  std::unique_ptr<WorkerSplit> parts_;
  SequenceResult result_;
  std::optional<Sliced> preparing_;
  std::optional<Sliced> running_;
};

}  // namespace viterbi::engine
