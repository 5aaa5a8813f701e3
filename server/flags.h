#pragma once

#include <optional>

#include "server/rpc/log.h"
#include "server/rpc/options.h"

namespace viterbi {

struct Flags {
  rpc::ServerOptions server;
  rpc::LogFormat log_format = rpc::LogFormat::kText;
  rpc::LogLevel log_level = rpc::LogLevel::kInfo;
};

// Reads the command line and the VITERBI_* variables. If the program is to end here, as after
// --help or a bad flag, it has printed why and returns the exit code.
std::optional<int> ReadFlags(int argc, char** argv, Flags& flags);

}  // namespace viterbi
