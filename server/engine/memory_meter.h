#pragma once

#include <cstddef>

#include "absl/status/status.h"

namespace viterbi::engine {

// Where a decoder asks before its memory grows: results, trellis and scratch. It gives everything
// back when it is destroyed. Calls may come from several threads at once.
class MemoryMeter {
 public:
  virtual ~MemoryMeter() = default;

  // A refusal takes nothing. It fails the decode, and reaches its caller unchanged.
  virtual absl::Status Take(size_t bytes) = 0;
  virtual void GiveBack(size_t bytes) = 0;
};

}  // namespace viterbi::engine
