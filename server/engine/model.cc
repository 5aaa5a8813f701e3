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

}  // namespace viterbi::engine
