#pragma once

#include <cerrno>
#include <cstring>
#include <fstream>
#include <string>

#include "absl/status/statusor.h"

namespace viterbi::service {

// The contents of the file that `flag` names: a token, a key or some certificates.
inline absl::StatusOr<std::string> ReadFlagFile(const std::string& flag, const std::string& path) {
  constexpr size_t kMaxBytes = size_t{4} << 20;
  std::ifstream file(path, std::ios::binary);
  std::string text;
  char block[4096];
  while (text.size() <= kMaxBytes && file.read(block, sizeof block).gcount() > 0) {
    text.append(block, file.gcount());
  }
  const bool too_long = text.size() > kMaxBytes;
  if (file.eof() && !too_long) return text;
  return absl::InvalidArgumentError(flag + ": cannot read " + path + ": " +
                                    (too_long ? "it is over 4 MiB" : std::strerror(errno)));
}

}  // namespace viterbi::service
