// Times one workload in the engine, from packed observations to states, and prints JSON.
// FOLDER holds model.json, observations.npy and lengths.npy.

#include <fstream>
#include <numeric>
#include <span>
#include <sstream>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "server/convert/model/model.h"
#include "server/convert/model/model_file.h"
#include "server/convert/model/schema.h"
#include "server/convert/request/observations.h"
#include "server/engine/parallel/lane_batch.h"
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

absl::StatusOr<std::vector<double>> DecodeAll(const std::shared_ptr<const engine::Model>& model,
                                              const engine::ObservationView& joined,
                                              std::span<const int64_t> lengths,
                                              const Flags& flags) {
  const engine::SequenceOptions& options = flags.options;
  const bool plain =
      flags.chunk_steps == 0 && options.n_best == 0 && !options.posteriors && !options.confidence;
  const engine::LengthGroups groups(lengths, plain ? engine::LaneBatch::MaxSteps(*model) : 0);
  std::vector<int64_t> first_steps(lengths.size());
  std::exclusive_scan(lengths.begin(), lengths.end(), first_steps.begin(), int64_t{0});
  std::vector<engine::StateId> states(groups.size() < std::ssize(lengths) ? joined.steps : 0);
  std::vector<double> scores(lengths.size());

  engine::LaneBatch abreast(*model, {joined, lengths, first_steps, states, scores}, nullptr);
  engine::SequenceDecoder decoder(model, options);
  for (int64_t group = 0; group < groups.size(); ++group) {
    if (abreast.Decode(groups[group])) continue;
    for (const int32_t index : groups[group]) {
      const engine::ObservationView view = joined.Slice(first_steps[index], lengths[index]);
      VITERBI_ASSIGN_OR_RETURN(
          scores[index], flags.chunk_steps > 0 ? DecodeInChunks(model, view, {}, flags.chunk_steps)
                                               : DecodeWhole(decoder, view));
    }
  }
  return scores;
}

absl::Status Time(const std::string& folder, const Flags& flags) {
  std::ostringstream text;
  text << std::ifstream(folder + "/model.json").rdbuf();
  Reservation unlimited;
  VITERBI_ASSIGN_OR_RETURN(const v1::Model message, convert::ParseModelFile(text.str(), unlimited));
  VITERBI_ASSIGN_OR_RETURN(const convert::CompiledModel model, convert::Compile(message));
  v1::GetModelResponse described;
  VITERBI_RETURN_IF_ERROR(convert::WriteSchema(model, *described.mutable_schema(), unlimited));
  VITERBI_ASSIGN_OR_RETURN(const v1::JoinedSequences input, ReadWorkload(described, folder));
  convert::ObservationReader reader(model);
  VITERBI_RETURN_IF_ERROR(reader.Start(input.observations()));

  return PrintQuickest(input, flags.seconds, [&]() -> absl::StatusOr<std::vector<double>> {
    const std::span<const int64_t> lengths(input.lengths().data(), input.lengths_size());
    return DecodeAll(model.engine, reader.view(), lengths, flags);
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
