#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "server/engine/emissions/emitter.h"

// Emitters made of others. They work for any family, in both layouts.
namespace viterbi::engine {

// Lets states share emission rows: state k emits as the state row_of_state[k] of `rows` does. Each
// row is scored once a step.
std::unique_ptr<const Emitter> MakeTied(std::unique_ptr<const Emitter> rows,
                                        std::vector<int32_t> row_of_state);

struct EmitterPart {
  std::unique_ptr<const Emitter> emitter;
  // Where each of its columns lies in an observation.
  std::vector<int32_t> columns;
};

// Parts that are independent given the state, so that their scores add up. They have the same
// states, and each column is in exactly one.
std::unique_ptr<const Emitter> MakeProduct(std::vector<EmitterPart> parts);

}  // namespace viterbi::engine
