#pragma once

#include <string>
#include <string_view>

#include "viterbi/v1/model.pb.h"

namespace viterbi::convert {

// "sha256:" and 64 hex digits, for a model that compiles. It depends on the names and the numbers,
// and not on how the arrays were written: readable or packed, in which type, with or without an
// axis of length 1.
std::string DigestOf(const v1::Model& model);

// The 32 bytes of SHA-256.
std::string Sha256(std::string_view bytes);

}  // namespace viterbi::convert
