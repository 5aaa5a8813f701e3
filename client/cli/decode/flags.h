#pragma once

#include <CLI/CLI.hpp>

#include "client/cli/decode/options.h"
#include "client/cli/flag_types.h"
#include "client/cli/input/flags.h"

namespace viterbi::cli {

// Declares the arguments of `viterbi decode`. Inline, so that CLI11 is compiled only once.
inline void AddDecodeFlags(CLI::App& command, DecodeOptions& options) {
  OutputOptions& output = options.output;
  command
      .add_option("NAME", options.model, "The model, as NAME, NAME@VERSION or NAME@sha256:DIGEST")
      ->required();
  command
      .add_option("FILE", options.files,
                  "Tables, .npy, FASTA, text, tokens, bedGraph, WIG or CoNLL-U, gzipped or not; - "
                  "for stdin")
      ->required();
  AddInputFlags(command, options.input);

  command.option_defaults()->group("Decoding");
  command
      .add_option("--constraint", options.constraints,
                  "Hold STEP, or the steps FIRST:END, to states given by name, label or index: "
                  "5=Rainy or 0:10=0,2. Steps count from 0, and END is not included. Repeatable")
      ->delimiter(';')
      ->allow_extra_args(false)
      ->type_name("STEPS=STATES");
  command
      .add_option("--constraint-column", options.input.constraint_column,
                  "A column of known states, empty where the state is free")
      ->type_name("COLUMN");
  command
      .add_option("--transitions", options.transitions_file,
                  "For a model with given_transitions: a K×K table for each step")
      ->type_name("FILE.npy");
  AddNumber(command, "--n-best", output.n_best, 1, 1000, "The N best paths");
  command.add_flag("--confidence", output.confidence, "The probability of each decoded state");
  command.add_flag("--posteriors", output.posteriors,
                   "The probability of every state, given the whole sequence");
  command.add_flag("--log-likelihood", output.log_likelihood,
                   "The log probability of the observations, over all paths");
  command.add_flag("--filtered", output.filtered,
                   "The probability of every state, given the input up to that step");
  command.add_flag("--provisional", output.provisional,
                   "Also print the current guess for the steps that have not settled");
  AddNumber(command, "--max-lag", output.max_lag, int64_t{0}, int64_t{1} << 60,
            "Force a step's state once N later steps have come; the path may then not be the best");

  command.option_defaults()->group("Output");
  AddChoice(command, "--format", output.format,
            {{"tsv", OutputFormat::kTsv},
             {"csv", OutputFormat::kCsv},
             {"jsonl", OutputFormat::kJsonl},
             {"bed", OutputFormat::kBed},
             {"bedgraph", OutputFormat::kBedGraph},
             {"gff3", OutputFormat::kGff3}},
            "Default: by the extension of --output, or else tsv");
  command.add_option("-o,--output", output.file, "Write here instead of to stdout")
      ->type_name("FILE");
  command.add_flag("--runs", output.runs, "Give runs of one label instead of single steps");
  AddList(command, "--carry", options.input.carry,
          "Copy these columns, such as a date, to the output; \"symbol\" copies the symbols");
  command.add_flag("--mark-missing", output.mark_missing,
                   "Mark the steps at which nothing was observed");
  command.add_flag("--names", output.names, "In JSON lines, give the states' names too");
  command.add_flag("--updates", output.updates,
                   "In JSON lines, write a line as steps settle instead of one per sequence");
  AddPlot(command, output.plot_file, "Draw the observations over the decoded states");
  command.add_flag("-q,--quiet", options.quiet, "No progress bar, notes or summary on stderr");

  command.option_defaults()->group("BED, bedGraph and GFF3");
  AddNumber(command, "--bin-size", output.bin_size, int64_t{1}, int64_t{1'000'000'000},
            "Bases in a step. Default: 1");
  AddNumber(command, "--offset", output.offset, int64_t{0}, int64_t{1} << 60,
            "Where step 0 starts, counted from 0. Default: 0");
  command.add_option("--chrom", output.chrom, "Default: the sequence's name, or else the file's")
      ->type_name("NAME");
  AddList(command, "--labels", output.labels, "Write only the runs with these labels");
}

}  // namespace viterbi::cli
