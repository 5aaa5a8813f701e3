#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "viterbi/v1/array.pb.h"

namespace viterbi::cli {

// What is the same for all of a file's steps.
struct Layout {
  // A name for each number of a step, in the model's order. A symbol index is one number.
  std::vector<std::string> columns;
  // The model's features that the file lacks. If there are any, `columns` names the others.
  std::vector<std::string> missing_features;
  // The columns that go to the output unread.
  std::vector<std::string> carried;
  // Whether the last two of those are each step's start and end on its chromosome, as in BED.
  bool has_coordinates = false;
  // Whether the file may hold more than one sequence.
  bool many_sequences = false;
  // A name for the only sequence, where the file gives one.
  std::string title;
  // The steps in the file, where it says so at its start.
  std::optional<int64_t> steps;
};

// Consecutive steps of one sequence. Steps count from the start of the block.
struct Block {
  // Step `step` is on line `line`, and the steps up to the next mark are on the lines after it.
  struct LineMark {
    int64_t step;
    int64_t line;
  };
  // The text of --constraint-column at a step where it is not empty.
  struct KnownState {
    int64_t step;
    std::string text;
  };

  // An index into the command's files.
  size_t file = 0;
  std::string sequence;
  bool ends_sequence = false;
  int64_t steps = 0;
  // Packed, steps × columns, with no shape. NaN means missing.
  v1::Array values;
  // Likewise steps × K × K, from --transitions.
  v1::Array transitions;
  // Steps × carried columns.
  std::vector<std::string> carried;
  std::vector<KnownState> known_states;
  std::vector<LineMark> lines;
  // The first value that could not be read. It spoils this sequence, but not the later ones.
  absl::Status fault;
  std::optional<int64_t> fault_step;

  // Records a fault in the next step, unless an earlier one has one.
  void Spoil(const absl::Status& status) {
    if (fault.ok()) fault_step = steps;
    fault.Update(status);
  }

  // 0 if the format does not tell.
  int64_t LineOf(int64_t step) const {
    const auto after = std::ranges::upper_bound(lines, step, {}, &LineMark::step);
    return after == lines.begin() ? 0 : after[-1].line + (step - after[-1].step);
  }

  // Records that the next step comes from `line`.
  void MarkLine(int64_t line) {
    if (lines.empty() || lines.back().line + (steps - lines.back().step) != line) {
      lines.push_back({steps, line});
    }
  }
};

// Turns a file into blocks, in memory that does not grow with the file. Use from one thread.
class Reader {
 public:
  virtual ~Reader() = default;

  // Fills a fresh `block` with at most `max_steps` steps, or returns false after the block that
  // ended the last sequence. A block is cut short when a live input pauses. After an error the rest
  // of the file cannot be read.
  virtual absl::StatusOr<bool> Next(int64_t max_steps, Block& block) = 0;

  // Says that a sequence starts with the next step, though the file does not show it.
  virtual void StartSequence() {}

  const Layout& layout() const { return layout_; }
  // What the user should know of how the file was read. Complete once Next has returned false.
  virtual std::vector<std::string> Notes() const { return {}; }

 protected:
  Layout layout_;
};

}  // namespace viterbi::cli
