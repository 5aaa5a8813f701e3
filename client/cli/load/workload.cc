#include "client/cli/load/workload.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "client/cli/input/open.h"
#include "client/cli/input/values.h"
#include "client/cli/model_reference.h"
#include "common/status_macros.h"

namespace viterbi::cli::load {
namespace {

// Enough different sequences that no cache or branch predictor learns them, if they are small.
constexpr int64_t kMostSamples = 64;
constexpr int64_t kNumbersInAllSamples = 1 << 22;
// As float64 this is nearly the 2 GiB that one message can hold.
constexpr int64_t kMostNumbersInRequest = 250'000'000;
// Each prepared chunk takes about 80 bytes besides its numbers.
constexpr int64_t kMostChunks = 10'000'000;

struct Sequence {
  v1::Observations observations;
  std::optional<Answer> answer;
};

absl::Status CheckSize(double numbers) {
  if (numbers <= kMostNumbersInRequest) return absl::OkStatus();
  return absl::InvalidArgumentError(
      fmt::format("one call would hold {:.0f} numbers, and the limit is {}; lower --steps or "
                  "--batch-size",
                  numbers, kMostNumbersInRequest));
}

absl::StatusOr<std::vector<v1::Observations>> SampleSequences(const client::Client& client,
                                                              const v1::ModelInfo& model,
                                                              const LoadOptions& options) {
  const int64_t steps = options.steps.value_or(options.rpc == Rpc::kStream ? 1000 : 100);
  const int64_t columns = std::max(model.column_count(), 1);
  VITERBI_RETURN_IF_ERROR(CheckSize(1.0 * steps * columns));
  auto request = PinnedTo<v1::SampleRequest>(model);
  request.set_steps(steps);
  request.set_sequences(
      std::clamp<int64_t>(kNumbersInAllSamples / (steps * columns), 1, kMostSamples));
  request.set_seed(options.seed);
  request.set_until_final(true);
  request.set_path_format(v1::PATH_FORMAT_PACKED);
  VITERBI_ASSIGN_OR_RETURN(v1::SampleResponse sample, client.Sample(request));
  v1::Observations joined;
  joined.mutable_values()->Swap(sample.mutable_values());
  std::vector<v1::Observations> sequences;
  int64_t first = 0;
  for (const int64_t length : sample.lengths()) {
    Narrow(*sequences.emplace_back(client::Slice(joined, first, first + length)).mutable_values());
    first += length;
  }
  return sequences;
}

v1::DecodeRequest DecodeRequest(const v1::ModelInfo& model, const v1::Observations& observations) {
  auto request = PinnedTo<v1::DecodeRequest>(model);
  *request.mutable_observations() = observations;
  request.mutable_options()->set_path_format(v1::PATH_FORMAT_PACKED);
  return request;
}

absl::StatusOr<Answer> AskForAnswer(const client::Client& client, const v1::ModelInfo& model,
                                    const v1::Observations& observations) {
  VITERBI_ASSIGN_OR_RETURN(const v1::DecodeResponse response,
                           client.Decode(DecodeRequest(model, observations)));
  const v1::DecodeResult& result = response.result();
  if (client::StepCount(result.path()) != client::StepCount(observations) ||
      !std::isfinite(result.log_probability())) {
    return absl::DataLossError("the answer lacks a finite score or a state for each step");
  }
  return Answer{result.path().packed().packed(), {result.log_probability()}};
}

// Leaves out empty sequences, and samples that the model cannot end.
absl::StatusOr<std::vector<Sequence>> WithAnswers(const client::Client& client,
                                                  const v1::ModelInfo& model,
                                                  std::vector<v1::Observations> inputs,
                                                  const LoadOptions& options) {
  std::vector<Sequence> sequences;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (client::StepCount(inputs[i]) == 0) continue;
    Sequence sequence{std::move(inputs[i]), std::nullopt};
    if (options.check) {
      absl::StatusOr<Answer> answer = AskForAnswer(client, model, sequence.observations);
      if (options.file.empty() && absl::IsFailedPrecondition(answer.status())) continue;
      if (!answer.ok()) {
        v1::Error error = client::ErrorOf(answer.status());
        error.set_message(fmt::format("sequence {} of {}: {}", i + 1,
                                      options.file.empty() ? "the samples" : options.file,
                                      error.message()));
        return client::StatusOf(error);
      }
      sequence.answer = *std::move(answer);
    }
    sequences.push_back(std::move(sequence));
  }
  if (!sequences.empty()) return sequences;
  return absl::InvalidArgumentError(
      options.file.empty() ? "no sample has a path that the model allows; give a FILE, or --steps"
                           : options.file + " holds no observations");
}

// A batch of `size` sequences from `first` on, going round if there are too few.
absl::StatusOr<Script> BatchScript(const v1::ModelInfo& model, std::span<const Sequence> sequences,
                                   size_t first, size_t size) {
  int64_t steps = 0;
  auto request = PinnedTo<v1::BatchDecodeRequest>(model);
  request.mutable_options()->set_path_format(v1::PATH_FORMAT_PACKED);
  v1::JoinedSequences& joined = *request.mutable_joined();
  for (size_t i = 0; i < size; ++i) {
    joined.add_lengths(client::StepCount(sequences[(first + i) % sequences.size()].observations));
    steps += joined.lengths(i);
  }
  VITERBI_RETURN_IF_ERROR(CheckSize(1.0 * steps * model.column_count()));

  Script script{.requests = {}, .expected = sequences[first].answer};
  *joined.mutable_observations() = sequences[first].observations;
  v1::Array& values = *joined.mutable_observations()->mutable_values();
  for (size_t i = 1; i < size; ++i) {
    const Sequence& sequence = sequences[(first + i) % sequences.size()];
    AppendValues(sequence.observations.values(), values);
    if (script.expected && sequence.answer) {
      script.expected->states += sequence.answer->states;
      script.expected->log_probabilities.push_back(sequence.answer->log_probabilities[0]);
    }
  }
  values.set_shape(0, steps);
  script.requests.push_back({request.SerializeAsString(), steps});
  return script;
}

absl::StatusOr<Script> StreamScript(const Sequence& sequence, int64_t chunk_steps) {
  Script script{.requests = {}, .expected = sequence.answer};
  const int64_t steps = client::StepCount(sequence.observations);
  if (steps > kMostChunks * chunk_steps) {
    return absl::InvalidArgumentError(
        fmt::format("a stream of {} steps would have more than {} chunks; raise --chunk-steps",
                    steps, kMostChunks));
  }
  v1::StreamingDecodeRequest request;
  for (int64_t first = 0; first < steps; first += chunk_steps) {
    const int64_t end = std::min(first + chunk_steps, steps);
    *request.mutable_chunk()->mutable_observations() =
        client::Slice(sequence.observations, first, end);
    script.requests.push_back({request.SerializeAsString(), end - first});
  }
  return script;
}

Script DecodeScript(const v1::ModelInfo& model, const Sequence& sequence) {
  Script script{.requests = {}, .expected = sequence.answer};
  script.requests.push_back({DecodeRequest(model, sequence.observations).SerializeAsString(),
                             client::StepCount(sequence.observations)});
  return script;
}

}  // namespace

void AnswerCheck::Add(const v1::Path& path) {
  if (!expected_ || path_differs_) return;
  const std::string& states = path.packed().packed();
  path_differs_ = expected_->states.compare(matched_bytes_, states.size(), states) != 0;
  matched_bytes_ += states.size();
}

absl::Status AnswerCheck::status() const {
  if (!path_differs_) return absl::OkStatus();
  return absl::DataLossError("wrong answer: the path is not the one that Decode gave at first");
}

absl::Status AnswerCheck::Finish(std::span<const double> log_probabilities) {
  if (!expected_) return absl::OkStatus();
  path_differs_ |= matched_bytes_ != expected_->states.size();
  VITERBI_RETURN_IF_ERROR(status());
  // The service's tolerance, with the path's bytes standing in for its steps.
  const auto close = [&](double score, double wanted) {
    return std::abs(score - wanted) <= 1e-9 * matched_bytes_ + 1e-14 * std::abs(wanted);
  };
  if (!std::ranges::equal(log_probabilities, expected_->log_probabilities, close)) {
    return absl::DataLossError("wrong answer: the score is not the one that Decode gave at first");
  }
  return absl::OkStatus();
}

absl::StatusOr<Workload> PrepareWorkload(const client::Client& client, const LoadOptions& options) {
  const bool sampled = options.file.empty();
  VITERBI_ASSIGN_OR_RETURN(const v1::GetModelRequest reference,
                           ParseModelReference(options.model, v1::MODEL_VIEW_SCHEMA));
  VITERBI_ASSIGN_OR_RETURN(const v1::GetModelResponse model, client.GetModel(reference));
  VITERBI_ASSIGN_OR_RETURN(std::vector<v1::Observations> inputs,
                           sampled ? SampleSequences(client, model.info(), options)
                                   : ReadSequences(options.file, model.schema(), options.input));
  VITERBI_ASSIGN_OR_RETURN(const std::vector<Sequence> sequences,
                           WithAnswers(client, model.info(), std::move(inputs), options));

  v1::StreamingDecodeRequest opening;
  *opening.mutable_config() = PinnedTo<v1::StreamConfig>(model.info());
  opening.mutable_config()->set_path_format(v1::PATH_FORMAT_PACKED);
  Workload workload{options.rpc, model.info(), opening.SerializeAsString(), {}};

  const size_t stride = options.rpc == Rpc::kBatch ? options.batch_size : 1;
  for (size_t i = 0; i < sequences.size(); i += stride) {
    Script& script = workload.scripts.emplace_back();
    if (options.rpc == Rpc::kBatch) {
      VITERBI_ASSIGN_OR_RETURN(script, BatchScript(model.info(), sequences, i, stride));
    } else if (options.rpc == Rpc::kStream) {
      VITERBI_ASSIGN_OR_RETURN(script, StreamScript(sequences[i], options.chunk_steps));
    } else {
      script = DecodeScript(model.info(), sequences[i]);
    }
  }
  return workload;
}

}  // namespace viterbi::cli::load
