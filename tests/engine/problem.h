#pragma once

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "server/engine/model.h"
#include "server/engine/sequence_decoder.h"
#include "server/engine/stream_decoder.h"

namespace viterbi::engine {

// A model with `scores` emissions, and its input. All numbers are logs.
struct Problem {
  int steps() const { return static_cast<int>(scores.size()) / states; }
  // Into `step`.
  double move(int step, int from, int to) const {
    return transitions[((given ? step : 0) * states + from) * states + to];
  }
  ObservationView view() const {
    return {.data = scores.data(),
            .steps = steps(),
            .columns = states,
            .step_data = {.data = transitions.data(), .columns = given ? states * states : 0}};
  }
  std::unique_ptr<const Transitions> CompileMoves() const;
  std::shared_ptr<const Model> Compile() const;

  int states = 0;
  std::vector<double> initial, transitions, final, scores;
  std::vector<Constraint> constraints;
  // Whether `transitions` has a table for each step.
  bool given = false;
};

enum class Shape { kDense, kSticky, kHoles, kBand, kTwoBands, kShifts, kScattered, kChain, kCycle };

inline constexpr Shape kShapes[] = {Shape::kDense,     Shape::kSticky,   Shape::kHoles,
                                    Shape::kBand,      Shape::kTwoBands, Shape::kShifts,
                                    Shape::kScattered, Shape::kChain,    Shape::kCycle};

struct Recipe {
  int states;
  int steps;
  Shape shape = Shape::kDense;
  int seed = 0;
  // Weights take this many values. Few give ties; all are exact in binary, so oracles are too.
  int levels = 1 << 20;
  // Scores lie between minus this and 0.
  double spread = 4;
  double zero_scores = 0;
  bool with_final = false;
  int constraints = 0;
  bool given = false;
};

Problem MakeProblem(const Recipe& recipe);

absl::StatusOr<SequenceResult> DecodeWhole(std::shared_ptr<const Model> model, ObservationView view,
                                           const SequenceOptions& options = {},
                                           std::vector<Constraint> constraints = {},
                                           int workers = 1, MemoryMeter* meter = nullptr);
absl::StatusOr<SequenceResult> DecodeWhole(const Problem& problem,
                                           const SequenceOptions& options = {}, int workers = 1);

// Runs the work that Push or Close began, and appends its updates to `joined`.
absl::Status Drain(StreamDecoder& decoder, StreamUpdate& joined);

// Runs the work that was begun, which must succeed. Slices are cut by estimates, not by a clock.
template <class AnyDecoder>
int CountSlices(AnyDecoder& decoder) {
  int slices = 1;
  while (!decoder.Advance().value()) ++slices;
  return slices;
}

// Pushes chunks of 0 to `max_chunk` steps, closes, and joins the updates.
absl::StatusOr<StreamUpdate> DecodeInChunks(const Problem& problem, const StreamOptions& options,
                                            int max_chunk, int seed = 0);

// Refuses to go past a limit.
class CountingMeter : public MemoryMeter {
 public:
  explicit CountingMeter(size_t limit = ~size_t{0}) : limit_(limit) {}

  absl::Status Take(size_t bytes) override;
  void GiveBack(size_t bytes) override { held_ -= bytes; }
  size_t held() const { return held_; }
  size_t peak() const { return peak_; }

 private:
  size_t limit_, held_ = 0, peak_ = 0;
};

}  // namespace viterbi::engine
