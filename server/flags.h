#pragma once

#include <optional>

#include "server/service/options.h"
#include "server/service/telemetry/log.h"

namespace viterbi {

struct Flags {
  service::ServerOptions server;
  service::LogFormat log_format = service::LogFormat::kText;
  service::LogLevel log_level = service::LogLevel::kInfo;
};

// Reads the command line and the VITERBI_* variables. If the program is to end here, as after
// --help or a bad flag, it has printed why and returns the exit code.
std::optional<int> ReadFlags(int argc, char** argv, Flags& flags);

}  // namespace viterbi
