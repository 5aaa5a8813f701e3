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
             {"tokens", InputFormat::kTokens}},
            "table: a step per line; text: per character; tokens: per word. Default: detected");
  AddList(command, "--columns", options.columns,
          "The observation columns, by name or by number from 1. Default: the model's features");
  AddList(command, "--missing-features", options.missing_features,
          "Features of the model that the file lacks");
  AddList(command, "--missing-values", options.missing_values,
          "Values that mean \"not observed\", besides empty cells, NA and NaN");
  AddChoice(command, "--symbols", options.symbols,
            {{"names", SymbolForm::kNames}, {"indices", SymbolForm::kIndices}},
            "Whether \"3\" is a symbol's name or its index from 0. By default names win: it is "
            "an index only if no symbol is named by a number and the model has no unknown_symbol. "
            "An .npy file holds indices");
  command.add_flag("--transpose", options.transpose, "The .npy file has a column per step");

  CLI::Option* split = AddChoice(
      command, "--split", options.split,
      {{"none", Split::kNone}, {"lines", Split::kLines}, {"blank-lines", Split::kBlankLines}},
      "What ends a sequence. Default: lines for text and tokens, none for tables");
  CLI::Option* column = command
                            .add_option("--sequence-column", options.sequence_column,
                                        "A new sequence starts where this column changes")
                            ->type_name("COLUMN")
                            ->excludes(split);
  command
      .add_option("--lengths", options.lengths_file,
                  "A file with each sequence's length, like hmmlearn's `lengths`")
      ->type_name("FILE")
      ->excludes(split)
      ->excludes(column);

  AddChoice(command, "--separator", options.separator,
            {{"comma", ','}, {"semicolon", ';'}, {"tab", '\t'}, {"bar", '|'}, {"space", ' '}},
            "Between a table's cells. Default: detected");
  AddChoice(command, "--decimal", options.decimal,
            {{"point", DecimalMark::kPoint}, {"comma", DecimalMark::kComma}},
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
