#include "client/cli/decode/sender.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "client/cli/input/values.h"
#include "client/cli/model_reference.h"
#include "common/status_macros.h"
#include "viterbi/client/errors.h"

namespace viterbi::cli {
namespace {

constexpr size_t kMaxBatchSequences = 4096;

// Large enough that a call's fixed cost is small, and small enough that reading, decoding and
// writing overlap.
int64_t BlockSteps(const Sender::Setup& setup) {
  const OutputOptions& output = setup.options.output;
  const Layout& layout = setup.reader.layout();
  const int64_t states = setup.model.state_count();
  const int64_t row_bytes =
      8 * (std::ssize(layout.columns) + (setup.transitions ? states * states : 0));
  const int64_t constraint_bytes = setup.options.input.constraint_column.empty() ? 0 : 256;
  const int64_t held_bytes = row_bytes + 32 * std::ssize(layout.carried) + constraint_bytes;
  const int64_t tables = (output.filtered ? 1 : 0) + (output.posteriors ? 1 : 0);
  const int64_t reply_bytes = 8 + 8 * tables * states + 4 * output.n_best;
  return std::max<int64_t>(
      1, std::min({(1 << 20) / held_bytes, (4 << 20) / reply_bytes,
                   setup.max_message_bytes / 4 / (row_bytes + constraint_bytes)}));
}

// A lone sequence goes by Decode, which may spread it over the server's workers.
absl::StatusOr<v1::BatchDecodeResponse> Call(const client::Client& client,
                                             v1::BatchDecodeRequest batch) {
  if (batch.sequences_size() + batch.joined().lengths_size() == 0) return v1::BatchDecodeResponse();
  if (batch.sequences_size() != 1) return client.BatchDecode(batch);
  v1::DecodeRequest request;
  request.set_model(batch.model());
  request.set_digest(batch.digest());
  request.mutable_options()->Swap(batch.mutable_options());
  request.mutable_observations()->Swap(batch.mutable_sequences(0)->mutable_observations());
  request.mutable_constraints()->Swap(batch.mutable_sequences(0)->mutable_constraints());
  absl::StatusOr<v1::DecodeResponse> reply = client.Decode(request);
  v1::BatchDecodeResponse outcomes;
  if (reply.ok()) {
    outcomes.add_outcomes()->mutable_result()->Swap(reply->mutable_result());
  } else {
    *outcomes.add_outcomes()->mutable_error() = client::ErrorOf(reply.status());
  }
  return outcomes;
}

absl::Status AtStep(int64_t step, const absl::Status& fault) {
  v1::Error error = client::ErrorOf(fault);
  error.set_step(step);
  error.set_message(fmt::format("step {}, {}", step, error.message()));
  return client::StatusOf(error);
}

}  // namespace

Sender::Sender(Setup setup)
    : setup_(std::move(setup)),
      output_(setup_.options.output),
      layout_(setup_.reader.layout()),
      joined_(layout_.many_sequences && !output_.NeedsWholeSequence() && !output_.filtered &&
              !setup_.transitions && setup_.constraints.empty() &&
              setup_.options.input.constraint_column.empty()),
      block_steps_(BlockSteps(setup_)) {}

void Sender::Run() {
  const absl::Status status = ReadAll();
  FlushBatch();
  setup_.jobs.Push(EndJob{status, setup_.reader.Notes()});
}

absl::Status Sender::ReadAll() {
  while (true) {
    Block block;
    VITERBI_ASSIGN_OR_RETURN(const bool more, setup_.reader.Next(block_steps_, block));
    if (!more) return setup_.transitions ? setup_.transitions->Finish() : absl::OkStatus();
    if (setup_.transitions) VITERBI_RETURN_IF_ERROR(setup_.transitions->Fill(block));
    const bool ends = block.ends_sequence;
    const int64_t steps = block.steps;
    if (!skipping_) {
      if (block.fault_step) block.fault = AtStep(steps_ + *block.fault_step, block.fault);
      block.fault.Update(setup_.parser.AddKnownStates(block, steps_, known_states_));
      // Even at a byte a number it would not fit.
      if (output_.NeedsWholeSequence() &&
          (steps_ + steps) * std::ssize(layout_.columns) > setup_.max_message_bytes) {
        block.fault.Update(TooLarge());
      }
      skipping_ = !block.fault.ok();
      if (output_.NeedsWholeSequence() ||
          (!stream_ && (skipping_ || (ends && !output_.NeedsStream())))) {
        Collect(std::move(block));
      } else {
        SendChunk(std::move(block));
      }
      if (skipping_ && !layout_.many_sequences) return absl::OkStatus();
    }
    steps_ = ends ? 0 : steps_ + steps;
    if (ends) {
      skipping_ = false;
      known_states_.clear();
    }
  }
}

void Sender::Collect(Block block) {
  if (collected_) {
    Block& whole = *collected_;
    AppendValues(std::move(block.values), whole.values);
    AppendValues(std::move(block.transitions), whole.transitions);
    std::ranges::move(block.carried, std::back_inserter(whole.carried));
    for (const auto [step, line] : block.lines) whole.lines.push_back({whole.steps + step, line});
    whole.steps += block.steps;
    whole.ends_sequence = block.ends_sequence;
    whole.fault = block.fault;
    block = std::move(whole);
    collected_.reset();
  }
  block.known_states = {};
  if (block.ends_sequence || !block.fault.ok()) {
    AddToBatch(std::move(block));
  } else {
    collected_ = std::move(block);
  }
}

void Sender::AddToBatch(Block sequence) {
  const int64_t budget = setup_.max_message_bytes / 2;
  v1::Sequence request;
  // A joined batch may have to widen every number.
  int64_t bytes = 8 * sequence.steps * std::ssize(layout_.columns) + 8;
  if (!joined_ && sequence.fault.ok()) {
    *request.mutable_observations() = TakeObservations(sequence);
    request.mutable_constraints()->Add(setup_.constraints.begin(), setup_.constraints.end());
    request.mutable_constraints()->Add(known_states_.begin(), known_states_.end());
    bytes = static_cast<int64_t>(request.ByteSizeLong()) + 8;
    if (bytes > setup_.max_message_bytes) sequence.fault = TooLarge();
  }
  if (batch_bytes_ + bytes > budget || batch_steps_ + sequence.steps > block_steps_) FlushBatch();
  if (sequence.fault.ok()) {
    if (joined_) {
      AppendValues(TakeValues(sequence), joined_values_);
      request_.mutable_joined()->add_lengths(sequence.steps);
    } else {
      *request_.add_sequences() = std::move(request);
    }
    batch_steps_ += sequence.steps;
    batch_bytes_ += bytes;
  }
  batch_.push_back(std::move(sequence));
  if (batch_.size() == kMaxBatchSequences) FlushBatch();
}

void Sender::FlushBatch() {
  if (batch_.empty()) return;
  request_.MergeFrom(PinnedTo<v1::BatchDecodeRequest>(setup_.model));
  v1::DecodeOptions& options = *request_.mutable_options();
  options.set_path_format(v1::PATH_FORMAT_PACKED);
  options.set_n_best(output_.n_best);
  options.set_confidence(output_.confidence);
  options.set_posteriors(output_.posteriors);
  options.set_filtered(output_.filtered);
  options.set_log_likelihood(output_.log_likelihood);
  if (request_.has_joined()) {
    *request_.mutable_joined()->mutable_observations() =
        ToObservations(std::exchange(joined_values_, {}), batch_steps_, layout_);
  }
  batch_steps_ = batch_bytes_ = 0;
  setup_.jobs.Push(
      BatchJob{std::exchange(batch_, {}),
               std::async(std::launch::async, Call, setup_.client, std::exchange(request_, {}))});
}

void Sender::SendChunk(Block block) {
  if (!stream_) OpenStream();
  const bool good = block.fault.ok();
  const bool empty = block.steps == 0;
  const bool ends = block.ends_sequence;
  v1::Chunk chunk;
  *chunk.mutable_observations() = TakeObservations(block);
  for (v1::Constraint& known : known_states_) *chunk.add_constraints() = std::move(known);
  known_states_.clear();
  setup_.jobs.Push(ChunkJob{std::move(block), stream_});
  // Receive gives any failure.
  if (good && !empty) stream_->Send(std::move(chunk)).IgnoreError();
  if (good && ends) stream_->Close();
  if (!good || ends) stream_.reset();
}

void Sender::OpenStream() {
  FlushBatch();
  auto config = PinnedTo<v1::StreamConfig>(setup_.model);
  config.set_path_format(v1::PATH_FORMAT_PACKED);
  config.mutable_constraints()->Add(setup_.constraints.begin(), setup_.constraints.end());
  config.set_provisional(output_.provisional);
  config.set_filtered(output_.filtered);
  if (output_.max_lag >= 0) config.set_max_lag(output_.max_lag);
  config.set_resumable(setup_.options.resumable);
  stream_ = std::make_shared<client::Stream>(setup_.client.OpenStream(std::move(config)));
}

v1::Array Sender::TakeValues(Block& block) const {
  return output_.plot_file.empty() ? std::exchange(block.values, {}) : block.values;
}

v1::Observations Sender::TakeObservations(Block& block) const {
  v1::Observations observations = ToObservations(TakeValues(block), block.steps, layout_);
  if (block.transitions.packed().empty()) return observations;
  v1::Array& tables = *observations.mutable_transitions() = std::exchange(block.transitions, {});
  const int64_t states = setup_.model.state_count();
  for (const int64_t length : {block.steps, states, states}) tables.add_shape(length);
  return observations;
}

absl::Status Sender::TooLarge() const {
  return absl::ResourceExhaustedError(fmt::format(
      "--n-best, --confidence, --posteriors and --log-likelihood send a sequence whole, and this "
      "one is over the server's --max-message-size of {} bytes",
      setup_.max_message_bytes));
}

}  // namespace viterbi::cli
