#pragma once

#include <CLI/CLI.hpp>
#include <string>

#include "absl/time/time.h"
#include "client/cli/flag_types.h"
#include "client/cli/input/flags.h"
#include "client/cli/load/options.h"

namespace viterbi::cli::load {

// Declares the arguments of `viterbi load` on its subcommand. Inline, so that CLI11 is compiled
// only once.
inline void AddLoadFlags(CLI::App& command, LoadOptions& options) {
  command.add_option("NAME", options.model, "The model, as NAME or NAME@VERSION")->required();
  CLI::Option* file =
      command.add_option("FILE", options.file,
                         "Observations to send, or - for stdin. Default: sampled from the model");

  command.option_defaults()->group("What to send");
  AddChoice(command, "--rpc", options.rpc,
            {{"decode", Rpc::kDecode}, {"batch", Rpc::kBatch}, {"stream", Rpc::kStream}},
            "In a stream, each chunk counts as a request. Default: decode");
  AddNumber(command, "--steps", options.steps, 1, 250'000'000,
            "The length of a sampled sequence. Default: 100, or 1000 for streams")
      ->excludes(file);
  command.add_option("--seed", options.seed, "For samples and arrival times. Default: 1")
      ->type_name("N");
  AddNumber(command, "--batch-size", options.batch_size, 1, 10'000'000,
            "Sequences in a batch. Default: 32");
  AddNumber(command, "--chunk-steps", options.chunk_steps, 1, 250'000'000,
            "Steps in a stream's chunk. Default: 10");

  command.option_defaults()->group("How hard");
  AddNumber(command, "--concurrency", options.concurrency, 1, 1'000'000,
            "Requests in flight, or live streams. Default: 8; as the ceiling of --rate or "
            "--sweep, 1024");
  AddNumber(command, "--rate", options.rate, 0.001, 1e9,
            "Open loop: requests a second, at random times, with latency counted from when each "
            "was due. Default: each answer sets off the next request");
  AddTime(command, "--duration", options.duration, absl::Milliseconds(1),
          "How long to measure, at each load of a sweep. Default: 10s");
  AddTime(command, "--warmup", options.warmup, absl::ZeroDuration(),
          "Load that is sent first and not counted. Default: a fifth of the duration, 2s at most");
  AddNumber(command, "--connections", options.connections, 1, 10'000,
            "Connections to each address of --server A:1,B:2. Default: 1");
  AddNumber(command, "--threads", options.threads, 1, 256,
            "Threads that take replies. Default: half of the CPUs, 4 at most");
  CLI::Option* sweep = command.add_flag(
      "--sweep", options.sweep, "Raise the concurrency, or --rate, until the server is saturated");

  command.option_defaults()->group("Results");
  AddChoice(command, "--format", options.json, {{"text", false}, {"json", true}}, "Default: text");
  AddPlot(command, options.plot_file, "Draw a sweep's latency against throughput")->needs(sweep);
  AddTime(command, "--max-p99", options.max_p99, absl::Nanoseconds(1),
          "Fail if the 99th percentile of latency is longer");
  AddNumber(command, "--max-error-rate", options.max_error_rate, 0.0, 1.0,
            "Fail if a larger fraction of the requests fails; 0 allows none");
  command.add_flag_callback(
      "--no-check", [&options] { options.check = false; },
      "Do not compare the answers with those of a plain Decode before the test");

  AddInputFlags(command, options.input);
}

}  // namespace viterbi::cli::load
