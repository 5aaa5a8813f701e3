#include "client/cli/decode/decode.h"

#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>
#include <map>
#include <optional>
#include <thread>
#include <utility>

#include "absl/strings/ascii.h"
#include "client/cli/decode/progress.h"
#include "client/cli/decode/receiver.h"
#include "client/cli/decode/sender.h"
#include "client/cli/input/open.h"
#include "client/cli/model_reference.h"
#include "client/cli/svg.h"
#include "common/status_macros.h"

namespace viterbi::cli {
namespace {

// All that the sending thread uses. That thread shares it, because nothing can call it back from
// a read.
struct Input {
  Input(client::Client client, DecodeOptions options, v1::GetModelResponse model)
      : client(std::move(client)), options(std::move(options)), model(std::move(model)) {}

  client::Client client;
  DecodeOptions options;
  v1::GetModelResponse model;
  StateNames names{model};
  ConstraintParser parser{names};
  JobQueue jobs;
  std::unique_ptr<InputFiles> reader;
  std::optional<TransitionsFile> transitions;
  std::unique_ptr<Sender> sender;
};

absl::StatusOr<std::shared_ptr<Input>> OpenInput(const client::Client& client,
                                                 const DecodeOptions& options) {
  VITERBI_ASSIGN_OR_RETURN(const auto request,
                           ParseModelReference(options.model, v1::MODEL_VIEW_SCHEMA));
  VITERBI_ASSIGN_OR_RETURN(v1::GetModelResponse model, client.GetModel(request));
  VITERBI_ASSIGN_OR_RETURN(const v1::GetLimitsResponse limits, client.GetLimits());
  const auto input = std::make_shared<Input>(client, options, std::move(model));
  std::vector<v1::Constraint> constraints;
  for (const std::string& text : options.constraints) {
    VITERBI_ASSIGN_OR_RETURN(constraints.emplace_back(), input->parser.ParseFlag(text));
  }

  VITERBI_ASSIGN_OR_RETURN(input->reader,
                           InputFiles::Open(options.files, input->model.schema(), options.input));
  if (!options.transitions_file.empty()) {
    VITERBI_ASSIGN_OR_RETURN(
        input->transitions,
        TransitionsFile::Open(options.transitions_file, input->model.info().state_count()));
  }
  input->sender = std::make_unique<Sender>(Sender::Setup{
      input->client, input->options, input->model.info(), limits.max_message_bytes(), input->parser,
      std::move(constraints), *input->reader, input->transitions, input->jobs});
  input->reader->set_before_waiting([sender = input->sender.get()] { sender->FlushBatch(); });
  return input;
}

absl::StatusOr<std::vector<std::unique_ptr<Writer>>> MakeWriters(const WriterSetup& setup) {
  std::vector<std::unique_ptr<Writer>> writers(1);
  if (setup.options.IsIntervals()) {
    VITERBI_ASSIGN_OR_RETURN(writers[0], MakeIntervalWriter(setup));
  } else if (setup.options.format == OutputFormat::kJsonl) {
    writers[0] = MakeJsonlWriter(setup);
  } else {
    writers[0] = setup.options.runs ? MakeRunsWriter(setup) : MakeStepWriter(setup);
  }
  if (!setup.options.plot_file.empty()) writers.push_back(MakePlotWriter(setup));
  return writers;
}

// 0 if some file is a pipe.
int64_t TotalBytes(const std::vector<std::string>& files) {
  int64_t total = 0;
  for (const std::string& file : files) {
    std::error_code error;
    total +=
        static_cast<int64_t>(std::filesystem::file_size(file == "-" ? "/dev/stdin" : file, error));
    if (error) return 0;
  }
  return total;
}

// Says what is wrong with --output, or gives "". Sets the format.
std::string ReconcileOutput(DecodeOptions& options) {
  OutputOptions& output = options.output;
  std::vector<std::string> inputs = options.files;
  inputs.insert(inputs.end(), {options.input.lengths_file, options.transitions_file});
  for (const std::string& input : inputs) {
    std::error_code error;
    if (std::filesystem::is_regular_file(output.file, error) &&
        std::filesystem::equivalent(input == "-" ? "/dev/stdin" : input, output.file, error)) {
      return "--output would replace the input";
    }
  }
  using enum OutputFormat;
  const std::map<std::string, OutputFormat> formats = {
      {".csv", kCsv},   {".jsonl", kJsonl},       {".ndjson", kJsonl}, {".json", kJsonl},
      {".bed", kBed},   {".bedgraph", kBedGraph}, {".bg", kBedGraph},  {".bdg", kBedGraph},
      {".gff3", kGff3}, {".gff", kGff3},          {".gz", kAuto},      {".npy", kAuto},
      {".npz", kAuto},  {".parquet", kAuto},      {".xlsx", kAuto},    {".svg", kAuto}};
  const auto named =
      formats.find(absl::AsciiStrToLower(std::filesystem::path(output.file).extension().string()));
  if (named != formats.end() && named->second == kAuto)
    return "--output writes plain text, not " + named->first;
  if (output.format == kAuto) output.format = named == formats.end() ? kTsv : named->second;
  return "";
}

void Summarize(const Totals& totals, const DecodeOptions& options) {
  for (const std::string& note : totals.notes) Tell("note: " + note);
  if (totals.steps == 0 && totals.failed_sequences == 0) Tell("note: the input holds no steps");
  if (totals.forced_steps > 0) {
    Tell(fmt::format("note: --max-lag decided {} step(s), which may be off the best path",
                     totals.forced_steps));
  }
  if (isatty(STDERR_FILENO) != 0 && totals.failed_sequences == 0 &&
      options.output.format != OutputFormat::kJsonl) {
    Tell(fmt::format("{}{} steps, log probability {:.10g}",
                     totals.sequences > 1 ? fmt::format("{} sequences, ", totals.sequences) : "",
                     totals.steps.load(), totals.log_probability));
  }
}

}  // namespace

std::string ReconcileFlags(DecodeOptions& options) {
  if (std::string clash = ReconcileOutput(options); !clash.empty()) return clash;
  if (std::ranges::count(options.files, "-") > 1) return "stdin can be read only once";
  if (options.files.size() > 1 && !options.transitions_file.empty())
    return "--transitions goes with one file";
  OutputOptions& output = options.output;
  const bool bed = options.input.wants_coordinates = output.IsIntervals();
  const bool jsonl = output.format == OutputFormat::kJsonl;
  if (output.NeedsStream() && output.NeedsWholeSequence()) {
    return "--provisional and --max-lag are for streams, so they cannot go with --n-best, "
           "--confidence, --posteriors or --log-likelihood, which need a sequence whole";
  }
  if ((bed || (output.runs && !jsonl)) &&
      (output.posteriors || output.filtered || output.provisional)) {
    return "a table of runs has no place for --posteriors, --filtered or --provisional";
  }
  if (bed && (output.n_best > 0 || output.log_likelihood || output.mark_missing ||
              !options.input.carry.empty())) {
    return "BED, bedGraph and GFF3 have no place for --n-best, --log-likelihood, --mark-missing or "
           "--carry";
  }
  if (!bed && (output.bin_size != 1 || output.offset != 0 || !output.chrom.empty() ||
               !output.labels.empty())) {
    return "--bin-size, --offset, --chrom and --labels need --format bed, bedgraph or gff3";
  }
  if (!jsonl && output.updates) return "--updates needs --format jsonl";
  output.updates |= jsonl && output.provisional;
  return "";
}

absl::Status RunDecode(const client::Client& client, const DecodeOptions& options) {
  if (!options.output.plot_file.empty())
    VITERBI_RETURN_IF_ERROR(CheckWritable(options.output.plot_file));
  Output out;
  const bool to_stdout = options.output.file.empty() || options.output.file == "-";
  if (!to_stdout) VITERBI_RETURN_IF_ERROR(out.Open(options.output.file));
  VITERBI_ASSIGN_OR_RETURN(const std::shared_ptr<Input> input, OpenInput(client, options));
  const WriterSetup setup = {options.output,          input->model,  input->names,
                             input->reader->layout(), options.files, out};
  VITERBI_ASSIGN_OR_RETURN(const auto writers, MakeWriters(setup));

  Totals totals;
  std::optional<ProgressBar> progress;
  // Rows on the terminal show progress by themselves, and a bar would garble them.
  if (!options.quiet && isatty(STDERR_FILENO) != 0 && (!to_stdout || isatty(STDOUT_FILENO) == 0)) {
    progress.emplace([&, total = TotalBytes(options.files)]() -> ProgressBar::Reading {
      return {totals.steps, input->reader->bytes_read(), total};
    });
  }
  std::thread([input] { input->sender->Run(); }).detach();
  Receiver receiver(setup, writers, totals);
  VITERBI_RETURN_IF_ERROR(receiver.Run(input->jobs));
  progress.reset();

  if (totals.failed_sequences == 0 || totals.failed_sequences < totals.sequences) {
    for (const auto& writer : writers) VITERBI_RETURN_IF_ERROR(writer->Finish());
    VITERBI_RETURN_IF_ERROR(out.Finish());
  }
  if (!options.quiet) Summarize(totals, options);
  if (totals.failed_sequences == 0) return absl::OkStatus();
  return {receiver.first_failure().code(),
          fmt::format("{} of {} sequences failed", totals.failed_sequences, totals.sequences)};
}

}  // namespace viterbi::cli
