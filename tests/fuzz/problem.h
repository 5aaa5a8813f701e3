#pragma once

#include "tests/fuzz/choices.h"
#include "viterbi/v1/decode_service.pb.h"
#include "viterbi/v1/model.pb.h"

namespace viterbi::fuzz {

// What a caller registers and then asks. Most are valid. Every array is readable, not packed.
struct Problem {
  v1::Model model;
  v1::DecodeRequest request;
  // No number was replaced with an odd one, so the best path never trails by 2^20.
  bool ordinary = true;
};

// Covers every emission family, transition form and option. `max_cells` bounds steps × states.
Problem ChooseProblem(Choices& choices, int max_cells);

}  // namespace viterbi::fuzz
