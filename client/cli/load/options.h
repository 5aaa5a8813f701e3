#pragma once

#include <string>

namespace viterbi::cli::load {

// The arguments of `viterbi load`. flags.h explains each.
struct LoadOptions {
  std::string model;
  std::string file;
};

}  // namespace viterbi::cli::load
