#pragma once

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <string>
#include <system_error>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace viterbi {

// The whole of a file or a pipe. A failure is INVALID_ARGUMENT, and starts with `what`, such as a
// flag. The default limit suits tokens, keys and certificates.
inline absl::StatusOr<std::string> ReadFile(const std::string& what, const std::string& path,
                                            size_t max_bytes = size_t{4} << 20) {
  std::string text;
  std::error_code no_size;
  const size_t size = std::filesystem::file_size(path, no_size);
  if (!no_size) text.reserve(std::min(size, max_bytes));
  std::ifstream file(path, std::ios::binary);
  char block[4096];
  while (text.size() <= max_bytes && file.read(block, sizeof block).gcount() > 0) {
    text.append(block, file.gcount());
  }
  const bool too_long = text.size() > max_bytes;
  if (file.eof() && !too_long) return text;
  const std::string cause = too_long ? absl::StrCat("it is over ", max_bytes / 0x1p20, " MiB")
                                     : std::generic_category().message(errno);
  return absl::InvalidArgumentError(absl::StrCat(what, ": cannot read ", path, ": ", cause));
}

}  // namespace viterbi
