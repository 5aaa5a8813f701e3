#pragma once

#include <unistd.h>

#include <bit>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "client/cli/input/open.h"
#include "common/status_macros.h"
#include "tests/fuzz/target.h"
#include "viterbi/client/arrays.h"

namespace viterbi::fuzz {

// A file as the CLI reads it, whatever its blocks were.
struct Reading {
  struct Sequence {
    std::string name;
    // The bits of each number, with one pattern for all NaNs.
    std::vector<uint64_t> numbers;
    std::vector<std::string> carried;
    std::vector<int64_t> lines;
    // A fault's message may quote a character that a block's end cut in two.
    bool faulty = false;

    bool operator==(const Sequence&) const = default;
  };

  static uint64_t Bits(double number) {
    return std::isnan(number) ? ~0ULL : std::bit_cast<uint64_t>(number);
  }

  std::vector<Sequence> sequences;
  std::vector<std::string> notes;

  bool operator==(const Reading&) const = default;
};

inline void AddBlock(const cli::Block& block, const cli::Layout& layout, Reading::Sequence& to) {
  const std::vector<double> numbers = client::Numbers(block.values).value();
  REQUIRE(numbers.size() == block.steps * layout.columns.size());
  REQUIRE(block.carried.size() == block.steps * layout.carried.size());
  REQUIRE(block.fault.ok() || !block.fault.message().empty());
  to.name = block.sequence;
  to.faulty |= !block.fault.ok();
  for (const double number : numbers) to.numbers.push_back(Reading::Bits(number));
  to.carried.insert(to.carried.end(), block.carried.begin(), block.carried.end());
  for (int64_t step = 0; step < block.steps; ++step) to.lines.push_back(block.LineOf(step));
}

// Requires every block to be well formed.
inline absl::StatusOr<Reading> Read(const std::string& content, const std::string& extension,
                                    const v1::ModelSchema& model, const cli::InputOptions& options,
                                    int64_t block_steps) {
  const auto path = std::filesystem::temp_directory_path() /
                    ("viterbi-fuzz-" + std::to_string(getpid()) + extension);
  REQUIRE(std::ofstream(path, std::ios::binary) << content << std::flush);
  const auto files = cli::InputFiles::Open({path}, model, options);
  std::filesystem::remove(path);
  VITERBI_RETURN_IF_ERROR(files.status());
  cli::Reader* reader = files->get();

  Reading reading;
  for (bool open = false;;) {
    cli::Block block;
    VITERBI_ASSIGN_OR_RETURN(const bool more, reader->Next(block_steps, block));
    if (!more) {
      REQUIRE(!open);
      reading.notes = reader->Notes();
      return reading;
    }
    REQUIRE(block.steps <= block_steps);
    if (!open) reading.sequences.emplace_back();
    AddBlock(block, reader->layout(), reading.sequences.back());
    open = !block.ends_sequence;
  }
}

// Both are refused with a message, or both are the same.
inline bool Agree(const absl::StatusOr<Reading>& a, const absl::StatusOr<Reading>& b) {
  if (a.ok() && b.ok()) return *a == *b;
  return !a.status().message().empty() && !b.status().message().empty();
}

}  // namespace viterbi::fuzz
