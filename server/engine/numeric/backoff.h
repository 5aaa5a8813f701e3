#pragma once

#include <cstdint>

namespace viterbi::engine {

// Exponential backoff for an optimisation that may not help on this input, such as pruning on flat
// scores. Each time that it fails to, it is skipped for about twice as many steps.
class Backoff {
 public:
  // Whether to try the shortcut now. If not, call Waited.
  bool ready() const { return wait_ <= 0; }
  void Waited(int64_t steps) { wait_ -= steps; }

  void Report(bool paid, int64_t steps) {
    factor_ = paid ? 0 : (factor_ < 64 ? 2 * factor_ + 1 : factor_);
    wait_ = factor_ * steps;
  }

 private:
  int64_t wait_ = 0;
  int64_t factor_ = 0;
};

}  // namespace viterbi::engine
