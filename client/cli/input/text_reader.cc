#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "client/cli/input/cell_reader.h"
#include "client/cli/input/table.h"
#include "client/cli/input/values.h"
#include "common/status_macros.h"
#include "common/text.h"

namespace viterbi::cli {
namespace {

constexpr size_t kMaxTokenBytes = 4096;
// A line may be of any length, so it is read in pieces.
constexpr size_t kPieceBytes = 4096;

// Reads files with many steps to a line.
class LineOfStepsReader : public Reader {
 public:
  LineOfStepsReader(ReaderSetup& setup, char separator)
      : options_(std::move(setup.options)),
        values_(setup.wanted.symbols, options_, separator),
        source_(setup.source),
        split_(options_.split == Split::kAuto && options_.lengths_file.empty() ? Split::kLines
                                                                               : options_.split) {
    layout_ = std::move(setup.layout);
    layout_.many_sequences = split_ == Split::kLines || split_ == Split::kBlankLines;
  }

  absl::StatusOr<bool> Next(int64_t max_steps, Block& block) final {
    if (finished_) return false;
    numbers_.clear();
    while (block.steps < max_steps && !block.ends_sequence) {
      const std::string_view window = source_.buffered().substr(0, kPieceBytes);
      const std::string_view piece = window.substr(0, window.find('\n'));
      const bool ends_line = piece.size() < window.size();
      const int64_t steps_before = block.steps;
      VITERBI_ASSIGN_OR_RETURN(const size_t used, ReadPiece(piece, ends_line, max_steps, block));
      source_.Consume(used);
      if (block.steps > steps_before) open_ = line_has_steps_ = true;
      if (used > piece.size()) {
        source_.CountLine();
        const bool blank = !std::exchange(line_has_steps_, false);
        open_ |= !name_.empty();
        block.ends_sequence =
            open_ && (split_ == Split::kLines || (split_ == Split::kBlankLines && blank));
      } else if (used == 0 && block.steps == steps_before) {
        if (block.steps > 0 && source_.Stalled()) break;
        block.ends_sequence = finished_ = !source_.Fill();
        VITERBI_RETURN_IF_ERROR(source_.status());
      }
    }
    if (finished_ && !open_ && layout_.many_sequences) return false;
    block.sequence = name_.empty() ? std::to_string(sequence_) : name_;
    if (block.ends_sequence) {
      open_ = false;
      name_.clear();
      ++sequence_;
    }
    SetValues(numbers_, block.values);
    return true;
  }

 protected:
  // Adds steps while the block has room, and returns the bytes of `piece` that it used. If the
  // line ends after the piece and all its steps are added, that is one more than its size.
  virtual absl::StatusOr<size_t> ReadPiece(std::string_view piece, bool ends_line,
                                           int64_t max_steps, Block& block) = 0;

  void Add(std::optional<double> value, std::string_view text, Block& block) {
    if (!value && block.fault.ok()) block.Spoil(AtLine(line(), values_.Explain(text)));
    numbers_.push_back(value.value_or(kMissing));
    if (!layout_.carried.empty()) block.carried.emplace_back(text);
    ++block.steps;
  }

  int64_t line() const { return source_.lines_read() + 1; }

  const InputOptions options_;
  CellReader values_;
  // The sequence's, if its line gives one.
  std::string name_;

 private:
  Source& source_;
  const Split split_;
  std::vector<double> numbers_;
  int64_t sequence_ = 0;
  bool open_ = false;
  bool line_has_steps_ = false;
  bool finished_ = false;
};

class CharacterReader final : public LineOfStepsReader {
 public:
  explicit CharacterReader(ReaderSetup& setup)
      : LineOfStepsReader(setup, ' '), symbols_(*setup.wanted.symbols) {
    for (size_t code = 0; code < ascii_.size(); ++code) {
      const std::string letter(1, static_cast<char>(code));
      if (!Trimmed(letter).empty() || values_.Knows(letter))
        ascii_[code] = values_.ReadCharacter(letter);
    }
  }

 private:
  absl::StatusOr<size_t> ReadPiece(std::string_view piece, bool ends_line, int64_t max_steps,
                                   Block& block) override {
    size_t at = 0;
    while (at < piece.size() && block.steps < max_steps) {
      const std::string_view rest = piece.substr(at);
      const auto byte = static_cast<uint8_t>(rest[0]);
      const bool plain = byte < ascii_.size() && AccentSize(rest.substr(1)) == 0;
      // A code point, or a letter's accents, may go on in the next piece.
      if (!ends_line && rest.size() < 16 && (!plain || piece.size() == kPieceBytes)) break;
      const std::string_view character = rest.substr(0, plain ? 1 : symbols_.CharacterSize(rest));
      at += character.size();
      const std::optional<double> value = byte < ascii_.size() && character.size() == 1
                                              ? ascii_[byte]
                                              : values_.ReadCharacter(character);
      // A space is a step only if the model has it.
      if (value || (byte != ' ' && byte != '\t')) Add(value, character, block);
    }
    return ends_line && at == piece.size() ? at + 1 : at;
  }

  const reading::Vocabulary& symbols_;
  std::array<std::optional<double>, 128> ascii_;
};

class TokenReader final : public LineOfStepsReader {
 public:
  TokenReader(ReaderSetup& setup, LineHead head)
      : LineOfStepsReader(setup, head.syntax.separator),
        head_(std::move(head)),
        cells_(head_.syntax) {}

 private:
  absl::StatusOr<size_t> ReadPiece(std::string_view piece, bool ends_line, int64_t max_steps,
                                   Block& block) override {
    size_t used = 0;
    if (taken_ == cells_.size() && !row_ended_) {
      column_ += std::exchange(taken_, 0);
      cells_.Clear();
    }
    // A block needs its sequence's name, so nothing is added before the id has come.
    const auto lacks_id = [&] { return head_.id && column_ + cells_.size() <= *head_.id; };
    if (!row_ended_ && (cells_.size() == 0 || lacks_id())) {
      const size_t before = cells_.size();
      cells_.Feed(piece);
      used = piece.size();
      row_ended_ = ends_line && cells_.Feed("\n");
      if (ends_line && !row_ended_) return AtLine(line(), "a quote is not closed on its line");
      token_bytes_ = cells_.size() > before || row_ended_ ? 0 : token_bytes_ + used;
      if (token_bytes_ > kMaxTokenBytes) return TooLong();
    }
    if (lacks_id() && !row_ended_) return used;
    if (!lacks_id() && head_.id >= column_) name_ = cells_[*head_.id - column_];
    for (; taken_ < cells_.size(); ++taken_) {
      const std::string_view cell = cells_[taken_];
      const size_t column = column_ + taken_;
      if (cell.size() > kMaxTokenBytes) return TooLong();
      if (column >= head_.header_width && !cell.empty())
        return AtLine(line(), "this row is longer than the header");
      if (!(column < head_.is_step.size() ? head_.is_step[column] : head_.more_steps)) continue;
      // Empty cells are missing steps, unless only empty ones follow.
      if (cell.empty()) {
        ++empty_cells_;
        continue;
      }
      for (; empty_cells_ > 0 && block.steps < max_steps; --empty_cells_) Add(kMissing, "", block);
      if (block.steps == max_steps) return used;
      double value = 0;
      Add(values_.Read(cell, value) ? std::optional(value) : std::nullopt, cell, block);
    }
    if (!row_ended_) return used;
    row_ended_ = false;
    column_ = taken_ = empty_cells_ = 0;
    cells_.Clear();
    return used + 1;
  }

  absl::Status TooLong() const {
    return AtLine(line(), fmt::format("a token is longer than {} bytes", kMaxTokenBytes));
  }

  const LineHead head_;
  // Cells of the current line from `column_` on, of which `taken_` are dealt with.
  Splitter cells_;
  size_t column_ = 0;
  size_t taken_ = 0;
  bool row_ended_ = false;
  size_t empty_cells_ = 0;
  // What has been fed since a cell last ended.
  size_t token_bytes_ = 0;
};

}  // namespace

MaybeReader OpenText(ReaderSetup setup) {
  if (setup.wanted.symbols == nullptr)
    return absl::InvalidArgumentError("text input needs a categorical model");
  return std::make_unique<CharacterReader>(setup);
}

MaybeReader OpenTokens(ReaderSetup setup) {
  if (setup.wanted.count != 1) {
    return absl::InvalidArgumentError(
        fmt::format("tokens give one value to a step, but the model takes {}; use a table",
                    setup.wanted.count));
  }
  VITERBI_ASSIGN_OR_RETURN(LineHead head, ReadLineHead(setup));
  return std::make_unique<TokenReader>(setup, std::move(head));
}

}  // namespace viterbi::cli
