#include "server/engine/model.h"

#include <algorithm>
#include <utility>

#include "server/engine/numeric/grid.h"

namespace viterbi::engine {

Model::Model(std::span<const double> log_initial, std::span<const double> log_final,
             std::unique_ptr<const Transitions> transitions, std::unique_ptr<const Emitter> emitter)
    : transitions_(std::move(transitions)),
      emitter_(std::move(emitter)),
      log_initial_(stride(), kImpossible),
      log_final_(stride(), 0) {
  std::transform(log_initial.begin(), log_initial.end(), log_initial_.begin(), OnGrid);
  std::transform(log_final.begin(), log_final.end(), log_final_.begin(), OnGrid);
}

size_t Model::bytes() const {
  return sizeof(*this) + BytesOf(log_initial_, log_final_) + transitions_->traits().bytes +
         emitter_->bytes();
}

double EstimateNanos(const Model& model, int64_t steps, int64_t sequences,
                     const SequenceOptions& options) {
  constexpr double kSequenceNanos = 200;
  constexpr int kSearchesPerSumPass = 4;
  const int searches =
      1 + options.n_best + kSearchesPerSumPass * static_cast<int>(LastPass(options));
  return searches * (model.step_nanos() * (steps + 1.0) + kSequenceNanos * sequences);
}

}  // namespace viterbi::engine
