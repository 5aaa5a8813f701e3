#pragma once

#include <CLI/CLI.hpp>

#include "client/cli/flag_types.h"
#include "client/cli/input/options.h"

namespace viterbi::cli {

// Declares the flags that say how to read a file. Inline, so that CLI11 is compiled only once.
inline void AddInputFlags(CLI::App& command, InputOptions& options) {
  command.option_defaults()->group("Input");
  AddChoice(command, "--input-format", options.format,
            {{"table", InputFormat::kTable},
             {"npy", InputFormat::kNpy},
             {"fasta", InputFormat::kFasta},
             {"text", InputFormat::kText},
             {"tokens", InputFormat::kTokens},
             {"bedgraph", InputFormat::kBedGraph},
             {"wig", InputFormat::kWig},
             {"conllu", InputFormat::kConllu},
             {"chromhmm", InputFormat::kChromHmm}},
            "table: a step per line; text: per character; tokens: per word. Default: detected");
  AddList(command, "--columns", options.columns,
          "The observation columns, by name or by number from 1. Default: the model's features");
  AddList(command, "--missing-features", options.missing_features,
          "Features of the model that the file lacks");
  AddList(command, "--missing-values", options.missing_values,
          "Values that mean \"not observed\", besides empty cells, NA and NaN");
  AddChoice(command, "--symbols", options.symbols,
            {{"names", reading::Integers::kNames}, {"indices", reading::Integers::kIndices}},
            "Whether 3 is a symbol's name or its index from 0. Default: in text a name, if the "
            "model could have it as one; in .npy an index, if that is not ambiguous");
  AddChoice(command, "--percent", options.percent,
            {{"fraction", Percent::kFraction}, {"points", Percent::kPoints}},
            "Whether 5% is 0.05 or 5");
  command.add_flag("--any-order", options.any_order,
                   "Take the rows as they come, even if their dates fall or their numbering stops");
  command.add_flag("--transpose", options.transpose, "The .npy file has a column per step");

  CLI::Option* split = AddChoice(
      command, "--split", options.split,
      {{"none", Split::kNone}, {"lines", Split::kLines}, {"blank-lines", Split::kBlankLines}},
      "What ends a sequence; with lines, a table has a row for each. Default: lines for text and "
      "tokens, none for tables");
  CLI::Option* column = command
                            .add_option("--sequence-column", options.sequence_column,
                                        "A new sequence starts where this column changes")
                            ->type_name("COLUMN");
  command
      .add_option("--lengths", options.lengths_file,
                  "A file with each sequence's length, like hmmlearn's `lengths`")
      ->type_name("FILE")
      ->excludes(split)
      ->excludes(column);

  AddChoice(command, "--separator", options.separator,
            {{"comma", ','}, {"semicolon", ';'}, {"tab", '\t'}, {"bar", '|'}, {"space", ' '}},
            "Between a table's cells. Default: detected");
  AddChoice(command, "--decimal", options.decimal_mark, {{"point", '.'}, {"comma", ','}},
            "The decimal mark; the other one may group thousands. Default: detected");
  AddChoice(command, "--header", options.header,
            {{"yes", Header::kPresent}, {"no", Header::kAbsent}},
            "Whether a table's first row names its columns. Default: detected");
  AddChoice(command, "--blank-lines", options.blank_lines,
            {{"skip", BlankLines::kSkip}, {"missing", BlankLines::kMissing}},
            "Whether a blank line between a table's rows is nothing or a missing step. Default: "
            "skip, unless it could be an empty cell or the end of a sentence");
  AddNumber(command, "--skip-lines", options.skip_lines, int64_t{0}, int64_t{1} << 60,
            "Ignore this many lines at the top");
  command.option_defaults()->group("Options");
}

}  // namespace viterbi::cli
