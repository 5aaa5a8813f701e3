// Times one workload through the C++ client, from packed observations to states, and prints JSON.
// FOLDER holds observations.npy and lengths.npy; several sequences go as one joined batch.
//
//   client-timer ADDRESS MODEL FOLDER [--seconds S]

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <string>
#include <vector>

#include "client/cli/input/open.h"
#include "client/cli/model_reference.h"
#include "client/cli/status_macros.h"
#include "viterbi/client/client.h"

namespace viterbi::cli {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr int kLeastRepeats = 3;

// Gives each sequence's score.
absl::StatusOr<std::vector<double>> Decode(const client::Client& client, const std::string& model,
                                           const v1::JoinedSequences& input) {
  if (input.lengths_size() == 1) {
    CLI_ASSIGN_OR_RETURN(const v1::DecodeResult result, client.Decode(model, input.observations()));
    CLI_RETURN_IF_ERROR(client::States(result.path()).status());
    return std::vector{result.log_probability()};
  }
  v1::BatchDecodeRequest request;
  request.set_model(model);
  *request.mutable_joined() = input;
  request.mutable_options()->set_path_format(v1::PATH_FORMAT_PACKED);
  CLI_ASSIGN_OR_RETURN(const v1::BatchDecodeResponse response, client.BatchDecode(request));
  const v1::JoinedResults& results = response.joined();
  if (!results.errors().empty()) return client::StatusOf(results.errors().begin()->second);
  CLI_RETURN_IF_ERROR(client::States(results.path()).status());
  return client::Numbers(results.log_probabilities());
}

absl::StatusOr<v1::JoinedSequences> ReadInput(const v1::GetModelResponse& model,
                                              const std::string& folder) {
  const std::string path = folder + "/observations.npy";
  InputOptions options;
  CLI_ASSIGN_OR_RETURN(const auto whole, ReadSequences(path, model, options));
  options.lengths_file = folder + "/lengths.npy";
  CLI_ASSIGN_OR_RETURN(const auto sequences, ReadSequences(path, model, options));
  v1::JoinedSequences input;
  *input.mutable_observations() = whole.at(0);
  for (const v1::Observations& sequence : sequences) input.add_lengths(client::StepCount(sequence));
  return input;
}

absl::Status Time(const std::string& address, const std::string& name, const std::string& folder,
                  Seconds budget) {
  client::ClientOptions options;
  options.address = address;
  CLI_ASSIGN_OR_RETURN(const client::Client client, client::Client::Create(options));
  CLI_ASSIGN_OR_RETURN(const auto reference, ParseModelReference(name, v1::MODEL_VIEW_NAMES));
  CLI_ASSIGN_OR_RETURN(const v1::GetModelResponse model, client.GetModel(reference));
  CLI_ASSIGN_OR_RETURN(const v1::JoinedSequences input, ReadInput(model, folder));

  std::vector<double> scores;
  Seconds best(INFINITY);
  const Clock::time_point first = Clock::now();
  for (int repeat = 0; repeat < kLeastRepeats || Clock::now() - first < budget; ++repeat) {
    const Clock::time_point start = Clock::now();
    CLI_ASSIGN_OR_RETURN(scores, Decode(client, name, input));
    best = std::min<Seconds>(best, Clock::now() - start);
  }
  fmt::print("{{\"ns_per_step\": {}, \"log_probabilities\": [{}]}}\n",
             best.count() * 1e9 / client::StepCount(input.observations()), fmt::join(scores, ", "));
  return absl::OkStatus();
}

}  // namespace
}  // namespace viterbi::cli

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const bool timed = arguments.size() == 5 && arguments[3] == "--seconds";
  if (arguments.size() != 3 && !timed) {
    fmt::print(stderr, "usage: client-timer ADDRESS MODEL FOLDER [--seconds S]\n");
    return 2;
  }
  const std::chrono::duration<double> budget(timed ? std::stod(arguments[4]) : 1);
  const absl::Status status = viterbi::cli::Time(arguments[0], arguments[1], arguments[2], budget);
  if (!status.ok()) fmt::print(stderr, "client-timer: {}\n", static_cast<std::string>(status.message()));
  return status.ok() ? 0 : 1;
}
