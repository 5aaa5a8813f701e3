// Times one workload through the C++ client, from packed observations to states, and prints JSON.
// FOLDER holds observations.npy and lengths.npy; several sequences go as one joined batch.
//
//   client-timer ADDRESS MODEL FOLDER [--seconds S]

#include <fmt/format.h>

#include <string>
#include <vector>

#include "client/cli/model_reference.h"
#include "common/status_macros.h"
#include "tests/bench/timer.h"
#include "viterbi/client/client.h"

namespace viterbi::cli {
namespace {

// Gives each sequence's score.
absl::StatusOr<std::vector<double>> Decode(const client::Client& client, const std::string& model,
                                           const v1::JoinedSequences& input) {
  if (input.lengths_size() == 1) {
    VITERBI_ASSIGN_OR_RETURN(const v1::DecodeResult result,
                             client.Decode(model, input.observations()));
    VITERBI_RETURN_IF_ERROR(client::States(result.path()).status());
    return std::vector{result.log_probability()};
  }
  v1::BatchDecodeRequest request;
  request.set_model(model);
  *request.mutable_joined() = input;
  request.mutable_options()->set_path_format(v1::PATH_FORMAT_PACKED);
  VITERBI_ASSIGN_OR_RETURN(const v1::BatchDecodeResponse response, client.BatchDecode(request));
  const v1::JoinedResults& results = response.joined();
  if (!results.errors().empty()) return client::StatusOf(results.errors().begin()->second);
  VITERBI_RETURN_IF_ERROR(client::States(results.path()).status());
  return client::Numbers(results.log_probabilities());
}

absl::Status Time(const std::string& address, const std::string& name, const std::string& folder,
                  double seconds) {
  client::ClientOptions options;
  options.address = address;
  VITERBI_ASSIGN_OR_RETURN(const client::Client client, client::Client::Create(options));
  VITERBI_ASSIGN_OR_RETURN(const auto reference, ParseModelReference(name, v1::MODEL_VIEW_SCHEMA));
  VITERBI_ASSIGN_OR_RETURN(const v1::GetModelResponse model, client.GetModel(reference));
  VITERBI_ASSIGN_OR_RETURN(const v1::JoinedSequences input, bench::ReadWorkload(model, folder));

  return bench::PrintQuickest(input, seconds, [&] { return Decode(client, name, input); });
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
  const double seconds = timed ? std::stod(arguments[4]) : 1;
  const absl::Status status = viterbi::cli::Time(arguments[0], arguments[1], arguments[2], seconds);
  if (!status.ok())
    fmt::print(stderr, "client-timer: {}\n", static_cast<std::string>(status.message()));
  return status.ok() ? 0 : 1;
}
