#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "client/cli/decode/constraints.h"
#include "client/cli/decode/jobs.h"
#include "client/cli/decode/options.h"
#include "client/cli/decode/transitions_file.h"
#include "client/cli/input/reader.h"
#include "viterbi/client/client.h"

namespace viterbi::cli {

// Reads a file and sends it. Sequences that fit in a block go in batches; a longer or live one goes
// as a stream, unless an option needs it whole.
class Sender {
 public:
  // The references must outlive the sender.
  struct Setup {
    const client::Client& client;
    const DecodeOptions& options;
    const v1::ModelInfo& model;
    int64_t max_message_bytes;
    ConstraintParser& parser;
    // From --constraint, for every sequence.
    std::vector<v1::Constraint> constraints;
    Reader& reader;
    std::optional<TransitionsFile>& transitions;
    JobQueue& jobs;
  };

  explicit Sender(Setup setup);

  // Returns once it has queued the EndJob.
  void Run();
  // Sends the batch so far. For when the input pauses.
  void FlushBatch();

 private:
  absl::Status ReadAll();
  void Collect(Block block);
  void AddToBatch(Block sequence);
  void SendChunk(Block block);
  void OpenStream();
  v1::Array TakeValues(Block& block) const;
  v1::Observations TakeObservations(Block& block) const;
  absl::Status TooLarge() const;

  const Setup setup_;
  const OutputOptions& output_;
  const Layout& layout_;
  // Whether a batch can take the cheap form, which has no options.
  const bool joined_;
  const int64_t block_steps_;

  // The sequence being read: its steps so far, and what has been found in its constraint column.
  int64_t steps_ = 0;
  std::vector<v1::Constraint> known_states_;
  bool skipping_ = false;
  std::optional<Block> collected_;
  std::shared_ptr<client::Stream> stream_;

  std::vector<Block> batch_;
  v1::BatchDecodeRequest request_;
  v1::Array joined_values_;
  int64_t batch_steps_ = 0;
  int64_t batch_bytes_ = 0;
};

}  // namespace viterbi::cli
