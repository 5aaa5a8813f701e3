#pragma once

#include <optional>
#include <span>
#include <vector>

#include "server/convert/model/model.h"
#include "server/convert/request/observations.h"
#include "server/engine/sequence_decoder.h"
#include "server/engine/stream_decoder.h"
#include "tests/fuzz/problem.h"
#include "tests/fuzz/target.h"

// Takes a problem through the server's steps, without gRPC or threads.
namespace viterbi::fuzz {

// Refuses to go past a limit, and requires that all comes back.
class Meter : public MemoryMeter {
 public:
  explicit Meter(size_t limit = size_t{256} << 20) : limit_(limit) {}
  ~Meter() override { REQUIRE(held_ == 0); }

  absl::Status Take(size_t bytes) override;
  void GiveBack(size_t bytes) override;

 private:
  size_t limit_;
  size_t held_ = 0;
};

// True if `status` is OK. Requires a failure to be the meter's, or to have a message and a reason.
bool Succeeded(const absl::Status& status);

// Calls Advance until the work is done.
absl::Status RunToEnd(auto& work) {
  while (true) {
    const absl::StatusOr<bool> done = work.Advance();
    if (!done.ok() || *done) return done.status();
  }
}

// A problem in the engine's terms, if `status` is OK. Both arguments must outlive it.
struct Checked {
  Checked(const Problem& problem, Meter& meter);

  const engine::ObservationView& view() const { return reader->view(); }

  absl::Status status;
  convert::CompiledModel model;
  std::unique_ptr<convert::ObservationReader> reader;
  engine::SequenceOptions options;
  Reservation constraint_memory;
  std::vector<engine::Constraint> constraints;
};

absl::StatusOr<engine::SequenceResult> DecodeWhole(const Checked& problem, int workers,
                                                   Meter& meter);

// A stream's updates, joined.
struct Stream {
  Stream(const Checked& problem, const engine::StreamOptions& options, Meter& meter)
      : decoder(problem.model.engine, options, &meter), states(problem.model.state_count) {}

  // Pushes `view` in chunks of `chunk_steps`, and requires each update to be well formed.
  absl::Status Push(const engine::ObservationView& view, int64_t chunk_steps);
  absl::Status Close();

  engine::StreamDecoder decoder;
  int states;
  // `first_step` is set by whoever resumes the stream.
  engine::StreamUpdate joined;
};

// Requires rows of `states` numbers, none negative, that sum to 1.
void RequireDistributions(std::span<const double> rows, int states);

}  // namespace viterbi::fuzz
