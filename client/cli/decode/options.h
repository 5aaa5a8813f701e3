#pragma once

#include <string>
#include <vector>

#include "client/cli/input/options.h"
#include "client/cli/output/options.h"

namespace viterbi::cli {

// The arguments of `viterbi decode`. flags.h explains each.
struct DecodeOptions {
  std::string model;
  std::vector<std::string> files;
  std::vector<std::string> constraints;
  std::string transitions_file;
  bool resumable = true;
  bool quiet = false;
  InputOptions input;
  OutputOptions output;
};

}  // namespace viterbi::cli
