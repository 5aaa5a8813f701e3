#pragma once

namespace viterbi::engine {

class Emitter {
 public:
  virtual ~Emitter() = default;
};

}  // namespace viterbi::engine
