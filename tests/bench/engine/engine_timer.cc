// Times one workload in the engine, from packed observations to states, and prints JSON.
// FOLDER holds model.json, observations.npy and lengths.npy.

#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "server/convert/model.h"
#include "server/convert/model_file.h"
#include "server/convert/observations.h"
#include "tests/bench/engine/drive.h"
#include "tests/bench/timer.h"

namespace viterbi::bench {
namespace {

constexpr char kUsage[] =
    "usage: engine-timer FOLDER [--seconds S] [--chunk STEPS] [--n-best N] [--posteriors] "
    "[--confidence]";

struct Flags {
  double seconds = 1;
  int64_t chunk_steps = 0;
  engine::SequenceOptions options;
};

bool Parse(const std::vector<std::string>& words, Flags& flags) {
  for (size_t i = 1; i < words.size(); ++i) {
    const std::string& flag = words[i];
    if (flag == "--posteriors" || flag == "--confidence") {
      (flag == "--posteriors" ? flags.options.posteriors : flags.options.confidence) = true;
    } else if (++i == words.size() ||
               !((flag == "--seconds" && absl::SimpleAtod(words[i], &flags.seconds)) ||
                 (flag == "--chunk" && absl::SimpleAtoi(words[i], &flags.chunk_steps)) ||
                 (flag == "--n-best" && absl::SimpleAtoi(words[i], &flags.options.n_best)))) {
      return false;
    }
  }
  return !words.empty();
}

absl::Status Time(const std::string& folder, const Flags& flags) {
  std::ostringstream text;
  text << std::ifstream(folder + "/model.json").rdbuf();
  engine::Reservation unlimited;
  VITERBI_ASSIGN_OR_RETURN(const v1::Model message, convert::ParseModelFile(text.str(), unlimited));
  VITERBI_ASSIGN_OR_RETURN(const convert::CompiledModel model, convert::Compile(message));
  v1::GetModelResponse described;
  described.mutable_info()->set_emission(model.emission);
  described.mutable_info()->set_state_count(model.state_count);
  described.mutable_info()->set_column_count(model.column_count);
  described.mutable_info()->set_symbol_count(model.vocabulary.symbol_count);
  VITERBI_ASSIGN_OR_RETURN(const v1::JoinedSequences input, ReadWorkload(described, folder));
  convert::ObservationReader reader(model);
  VITERBI_RETURN_IF_ERROR(reader.Start(input.observations()));

  return PrintQuickest(input, flags.seconds, [&]() -> absl::StatusOr<std::vector<double>> {
    engine::SequenceDecoder decoder(model.engine, flags.options);
    std::vector<double> scores;
    int64_t first = 0;
    for (const int64_t steps : input.lengths()) {
      const engine::ObservationView view = reader.view().Slice(first, steps);
      VITERBI_ASSIGN_OR_RETURN(const double score,
                               flags.chunk_steps > 0
                                   ? DecodeInChunks(model.engine, view, {}, flags.chunk_steps)
                                   : DecodeWhole(decoder, view));
      scores.push_back(score);
      first += steps;
    }
    return scores;
  });
}

}  // namespace
}  // namespace viterbi::bench

int main(int argc, char** argv) {
  namespace bench = viterbi::bench;
  bench::KeepFreedMemory();
  bench::Flags flags;
  const absl::Status status = bench::Parse({argv + 1, argv + argc}, flags)
                                  ? bench::Time(argv[1], flags)
                                  : absl::InvalidArgumentError(bench::kUsage);
  if (!status.ok()) fmt::print(stderr, "{}\n", std::string(status.message()));
  return status.ok() ? 0 : 1;
}
