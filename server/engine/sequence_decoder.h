#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "server/engine/decoder.h"
#include "server/engine/memory_meter.h"
#include "server/engine/model.h"
#include "server/engine/observations.h"
#include "server/engine/types.h"

namespace viterbi::engine {

class NBest;
class Parts;
class Posterior;

inline constexpr int kMaxBestPaths = 1000;

struct SequenceOptions {
  // 0 to kMaxBestPaths.
  int n_best = 0;
  bool confidence = false;
  bool posteriors = false;
  bool filtered = false;
  bool log_likelihood = false;
};

struct ScoredPath {
  std::vector<StateId> states;
  double log_probability = 0;
};

// What was not asked for is empty.
struct SequenceResult {
  ScoredPath best;
  std::vector<StepRange> missing;
  // Best first, starting with a copy of `best`.
  std::vector<ScoredPath> n_best;
  std::vector<double> confidence;
  // Steps × states each.
  std::vector<double> posteriors;
  std::vector<double> filtered;
  // Also given with `confidence` and `posteriors`.
  std::optional<double> log_likelihood;
};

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
  Task Run();
  void MoveOutputToResult(const ExactSum& score);

  std::shared_ptr<const Model> model_;
  MemoryMeter* meter_;
  Pace pace_;
  Input input_;
  Decoder decoder_;
  // Each is there only if wanted.
  std::unique_ptr<NBest> n_best_;
  std::unique_ptr<Posterior> posterior_;
  std::unique_ptr<Parts> parts_;
  SequenceResult result_;
  std::optional<Task> preparing_;
  std::optional<Task> running_;
};

}  // namespace viterbi::engine
