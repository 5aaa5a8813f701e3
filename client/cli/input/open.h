#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/input/options.h"
#include "client/cli/input/reader.h"
#include "client/cli/input/source.h"
#include "common/reading/columns.h"
#include "viterbi/v1/decode_service.pb.h"
#include "viterbi/v1/model_service.pb.h"

namespace viterbi::cli {

// Reads files one after another, each in its own format. "-" is stdin. Among several, a file that
// cannot be read fails as a sequence does, and the others go on.
class InputFiles final : public Reader {
 public:
  // Waits for the first lines. Of all the errors, only this one's name the file.
  static absl::StatusOr<std::unique_ptr<InputFiles>> Open(std::vector<std::string> paths,
                                                          const v1::ModelSchema& schema,
                                                          const InputOptions& options);

  absl::StatusOr<bool> Next(int64_t max_steps, Block& block) override;
  std::vector<std::string> Notes() const override { return notes_; }

  // Called before a wait for input that has paused.
  void set_before_waiting(std::function<void()> call) { before_waiting_ = std::move(call); }
  // Before gunzipping, for progress. From any thread.
  int64_t bytes_read() const { return bytes_read_; }

 private:
  InputFiles() = default;
  absl::Status Describe(const v1::ModelSchema& schema);
  absl::Status OpenNext();

  std::vector<std::string> paths_;
  InputOptions options_;
  std::deque<reading::Vocabulary> symbols_;
  reading::Wanted wanted_;
  bool bits_ = true;
  std::function<void()> before_waiting_ = [] {};

  // The files begun, and the last of them unless it has ended.
  size_t opened_ = 0;
  std::unique_ptr<Source> source_;
  std::unique_ptr<Reader> reader_;
  // What to give before its next block.
  std::deque<Block> failures_;
  // Whether the last block left a sequence open after a fault.
  bool spoilt_ = false;
  std::vector<std::string> notes_;
  std::atomic<int64_t> bytes_read_ = 0;
};

// Reads every sequence of a file as packed `values` of the narrowest type.
absl::StatusOr<std::vector<v1::Observations>> ReadSequences(const std::string& path,
                                                            const v1::ModelSchema& schema,
                                                            const InputOptions& options);

}  // namespace viterbi::cli
