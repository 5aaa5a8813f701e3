#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>

#include "server/engine/emissions/emitter.h"
#include "server/engine/numeric/aligned.h"
#include "server/engine/options.h"
#include "server/engine/transitions/transitions.h"

namespace viterbi::engine {

// A compiled hidden Markov model. Immutable, so any number of threads may share it.
//
// Here and in the Make functions of its parts, parameters must already be checked: shapes agree,
// nothing is NaN or outside its range, and an impossible log weight is kImpossible.
class Model {
 public:
  // `log_final` may be empty, which lets a path end anywhere.
  Model(std::span<const double> log_initial, std::span<const double> log_final,
        std::unique_ptr<const Transitions> transitions, std::unique_ptr<const Emitter> emitter);

  int states() const { return transitions_->states(); }
  // The padded length of a row.
  int stride() const { return Padded(states()); }
  // The numbers in one observation.
  int columns() const { return emitter_->columns(); }
  // The numbers in one step's StepData.
  int step_columns() const { return transitions_->traits().step_columns; }
  // The memory that the model holds from the start. Transitions::sum_bytes may come on top.
  size_t bytes() const;
  // A rough cost of decoding one step.
  double step_nanos() const { return transitions_->traits().step_nanos + emitter_->step_nanos(); }

  // Padded rows.
  const double* log_initial() const { return log_initial_.data(); }
  const double* log_final() const { return log_final_.data(); }

  struct Ending {
    StateId state = 0;
    // The row's entry and `final` together; kImpossible if no path can end.
    double log_weight = kImpossible;
  };
  // The best state to end in after `row`, whose entries lie `stride` apart. Ties go to the lowest.
  Ending BestEnding(const double* row, int stride = 1) const {
    Ending best;
    for (StateId state = 0; state < states(); ++state) {
      const double log_weight = row[state * stride] + log_final_[state];
      best.state = log_weight > best.log_weight ? state : best.state;
      best.log_weight = std::max(best.log_weight, log_weight);
    }
    return best;
  }

  const Transitions& transitions() const { return *transitions_; }
  const Emitter& emitter() const { return *emitter_; }

 private:
  std::unique_ptr<const Transitions> transitions_;
  std::unique_ptr<const Emitter> emitter_;
  AlignedDoubles log_initial_;
  AlignedDoubles log_final_;
};

// A rough cost of decoding `steps` in all. It decides where work runs, and never what comes of it.
double EstimateNanos(const Model& model, int64_t steps, int64_t sequences = 1,
                     const SequenceOptions& options = {});

}  // namespace viterbi::engine
