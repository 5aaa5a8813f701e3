#pragma once

#include <memory>
#include <string>

#include "client/cli/input/open.h"

namespace viterbi::cli {

// The file of --transitions: a K×K table for each step of the input, read in step with it. Errors
// name the file.
class TransitionsFile {
 public:
  static absl::StatusOr<TransitionsFile> Open(const std::string& path, int32_t states);

  // Gives `block` the tables of its steps.
  absl::Status Fill(Block& block);
  // Fails if tables are left over.
  absl::Status Finish();

 private:
  absl::Status Refuse(std::string_view cause) const;

  std::string path_;
  int32_t states_ = 0;
  std::unique_ptr<InputFiles> rows_;
};

}  // namespace viterbi::cli
