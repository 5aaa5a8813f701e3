#pragma once

#include <CLI/CLI.hpp>

#include "client/cli/load/options.h"

namespace viterbi::cli::load {

// Declares the arguments of `viterbi load` on its subcommand. Inline, so that CLI11 is compiled
// only once.
inline void AddLoadFlags(CLI::App& command, LoadOptions& options) {
  command.add_option("NAME", options.model, "The model, as NAME or NAME@VERSION")->required();
  command.add_option("FILE", options.file, "Observations to send; default: sampled from the model");
}

}  // namespace viterbi::cli::load
