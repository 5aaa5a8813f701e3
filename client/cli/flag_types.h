#pragma once

#include <CLI/CLI.hpp>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "common/flag_types.h"

namespace viterbi::cli {

// Declares a flag that takes a list with commas, and may be repeated.
inline CLI::Option* AddList(CLI::App& command, const std::string& flag,
                            std::vector<std::string>& target, const std::string& help) {
  return command.add_option(flag, target, help)
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("A,B");
}

// Declares --plot. Insisting on ".svg" keeps `--plot data.csv` from destroying a data file.
inline CLI::Option* AddPlot(CLI::App& command, std::string& target, const std::string& help) {
  const auto check = [](const std::string& path) -> std::string {
    return absl::EndsWithIgnoreCase(path, ".svg") ? "" : "give a file name that ends in .svg";
  };
  return command.add_option("--plot", target, help)->check(check)->type_name("OUT.svg");
}

// Declares a flag that takes a number from `least` to `most`. CLI::Range would let NaN through.
template <typename Number, typename Target>
CLI::Option* AddNumber(CLI::App& command, const std::string& flag, Target& target, Number least,
                       Number most, const std::string& help) {
  const auto set = [=, &target](const Number& value) {
    if (!(value >= least && value <= most)) {
      throw CLI::ValidationError(flag, "give a number from " + CLI::detail::to_string(least) +
                                           " to " + CLI::detail::to_string(most));
    }
    target = value;
  };
  return command.add_option_function<Number>(flag, set, help)->type_name("N");
}

}  // namespace viterbi::cli
