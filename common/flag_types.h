#pragma once

#include <CLI/CLI.hpp>
#include <chrono>
#include <cstdlib>
#include <map>
#include <string>
#include <type_traits>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"

namespace viterbi {

// Declares a flag that takes one of a few words.
template <typename T>
CLI::Option* AddChoice(CLI::App& command, const std::string& flag, T& target,
                       const std::map<std::string, T>& choices, const std::string& help) {
  std::vector<std::string> words;
  words.reserve(choices.size());
  for (const auto& choice : choices) words.push_back(choice.first);
  return command
      .add_option_function<std::string>(
          flag, [&target, choices](const std::string& word) { target = choices.at(word); }, help)
      ->check(CLI::IsMember(words).description(""))
      ->type_name(CLI::detail::join(words, "|"));
}

// Declares a flag that takes a time with its unit, from `least` up to a year.
template <typename Target>
void AddTime(CLI::App& command, const std::string& flag, Target& target, absl::Duration least,
             const std::string& help) {
  const auto parse = [flag, least, &target](const std::string& text) {
    absl::Duration time;
    if (!absl::ParseDuration(text, &time) || time < least || time > absl::Hours(24 * 365)) {
      throw CLI::ValidationError(flag, "give a time with its unit, such as 500ms or 10s, from " +
                                           absl::FormatDuration(least) + " up to a year");
    }
    if constexpr (std::is_assignable_v<Target&, std::chrono::nanoseconds>) {
      target = absl::ToChronoNanoseconds(time);
    } else {
      target = absl::ToChronoMilliseconds(time);
    }
  };
  command.add_option_function<std::string>(flag, parse, help)->type_name("TIME");
}

// Makes --max-lag also VITERBI_MAX_LAG, and so on.
inline void GiveVariable(CLI::Option& option) {
  const std::string name = absl::StrReplaceAll(option.get_single_name(), {{"-", "_"}});
  option.envname("VITERBI_" + absl::AsciiStrToUpper(name));
}

// Throws what a flag would, if its variable is set and yet the parse did not use it. Newer releases
// of CLI11 pass over a variable that fails its check.
inline void CheckVariables(CLI::App& command) {
  for (CLI::Option* option : command.get_options()) {
    const char* value = std::getenv(option->get_envname().c_str());
    if (option->count() == 0 && value != nullptr && *value != '\0') {
      option->add_result(value)->run_callback();
    }
  }
  for (CLI::App* subcommand : command.get_subcommands()) CheckVariables(*subcommand);
}

}  // namespace viterbi
