#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "client/cli/input/cell_reader.h"
#include "client/cli/input/formats.h"
#include "client/cli/input/values.h"
#include "client/cli/text.h"
#include "common/status_macros.h"

namespace viterbi::cli {
namespace {

constexpr size_t kMaxTokenBytes = 4096;
// A line may be of any length, so it is read in pieces. One holds a token and what ends it.
constexpr size_t kPieceBytes = kMaxTokenBytes + 1;

// Reads files with many steps to a line.
class LineOfStepsReader : public Reader {
 public:
  explicit LineOfStepsReader(ReaderSetup& setup)
      : source_(setup.source),
        split_(setup.options.split == Split::kAuto && setup.options.lengths_file.empty()
                   ? Split::kLines
                   : setup.options.split) {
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
      const size_t used = ReadPiece(piece, ends_line, max_steps, block);
      source_.Consume(used);
      if (block.steps > steps_before) open_ = line_has_steps_ = true;
      if (ends_line && used == piece.size()) {
        EndLine(block);
      } else if (used == 0 && window.size() == kPieceBytes) {
        return AtLine(line(), fmt::format("a token is longer than {} bytes", kMaxTokenBytes));
      } else if (used == 0) {
        if (block.steps > 0 && source_.Stalled()) break;
        block.ends_sequence = finished_ = !source_.Fill();
        VITERBI_RETURN_IF_ERROR(source_.status());
      }
    }
    if (finished_ && !open_ && layout_.many_sequences) return false;
    block.sequence = std::to_string(sequence_);
    if (block.ends_sequence) {
      open_ = false;
      ++sequence_;
    }
    SetValues(numbers_, block.values);
    return true;
  }

 protected:
  // Adds steps from the start of `piece` while they are whole and the block has room. Returns the
  // bytes that it used.
  virtual size_t ReadPiece(std::string_view piece, bool ends_line, int64_t max_steps,
                           Block& block) = 0;

  void Add(double value, std::string_view text, Block& block) {
    numbers_.push_back(value);
    if (!layout_.carried.empty()) block.carried.emplace_back(text);
    ++block.steps;
  }

  int64_t line() const { return source_.lines_read() + 1; }

 private:
  void EndLine(Block& block) {
    source_.Consume(1);
    source_.CountLine();
    block.ends_sequence =
        open_ && (split_ == Split::kLines || (split_ == Split::kBlankLines && !line_has_steps_));
    line_has_steps_ = false;
  }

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
  CharacterReader(ReaderSetup& setup, Symbols symbols)
      : LineOfStepsReader(setup), symbols_(std::move(symbols)) {
    for (size_t code = 0; code < ascii_.size(); ++code) {
      const char letter = static_cast<char>(code);
      const bool space = letter == ' ' || letter == '\t';
      ascii_[code] = space ? symbols_.FindName({&letter, 1}) : symbols_.ReadCharacter({&letter, 1});
    }
  }

 private:
  size_t ReadPiece(std::string_view piece, bool ends_line, int64_t max_steps,
                   Block& block) override {
    size_t at = 0;
    while (at < piece.size() && block.steps < max_steps) {
      const std::string_view rest = piece.substr(at);
      const auto byte = static_cast<uint8_t>(rest[0]);
      const bool plain = byte < ascii_.size() && AccentSize(rest.substr(1)) == 0;
      // A code point, or a letter's accents, may go on in the next piece.
      if (!ends_line && rest.size() < 16 && (!plain || piece.size() == kPieceBytes)) break;
      std::string_view character = rest.substr(0, plain ? 1 : std::max(CodePointSize(rest), 1));
      std::optional<double> value = plain ? ascii_[byte] : ReadAccented(rest, character);
      at += character.size();
      if (!value && (byte == ' ' || byte == '\t')) continue;
      if (!value && block.fault.ok()) block.Spoil(AtLine(line(), symbols_.Explain(character)));
      Add(value.value_or(kMissing), character, block);
    }
    return at;
  }

  // macOS stores "é" as "e" and an accent. Extends `character` over them if they make one symbol.
  std::optional<double> ReadAccented(std::string_view rest, std::string_view& character) const {
    size_t size = character.size();
    while (const int accent = AccentSize(rest.substr(size))) size += accent;
    if (size > character.size()) {
      if (const auto value = symbols_.FindName(Composed(rest.substr(0, size)))) {
        character = rest.substr(0, size);
        return value;
      }
    }
    return symbols_.ReadCharacter(character);
  }

  const Symbols symbols_;
  std::array<std::optional<double>, 128> ascii_;
};

class TokenReader final : public LineOfStepsReader {
 public:
  TokenReader(ReaderSetup& setup, char separator)
      : LineOfStepsReader(setup),
        separator_(separator),
        values_(std::move(setup.symbols), setup.options, separator) {}

 private:
  size_t ReadPiece(std::string_view piece, bool ends_line, int64_t max_steps,
                   Block& block) override {
    const bool spaces = separator_ == ' ';
    size_t at = 0;
    while (at < piece.size() && block.steps < max_steps) {
      size_t end = at;
      while (end < piece.size() && piece[end] != separator_ && !(spaces && piece[end] == '\t'))
        ++end;
      const bool last = end == piece.size();
      if (last && !ends_line) break;
      const std::string_view token = Trimmed(piece.substr(at, end - at));
      at = last ? end : end + 1;
      if (token.empty() && (spaces || last)) continue;
      double value = 0;
      if (!values_.Read(token, value) && block.fault.ok()) {
        block.Spoil(AtLine(line(), values_.Explain(token)));
      }
      Add(value, token, block);
    }
    return at;
  }

  const char separator_;
  CellReader values_;
};

}  // namespace

MaybeReader OpenText(ReaderSetup setup) {
  if (!setup.symbols) return absl::InvalidArgumentError("text input needs a categorical model");
  Symbols symbols = *std::move(setup.symbols);
  return std::make_unique<CharacterReader>(setup, std::move(symbols));
}

MaybeReader OpenTokens(ReaderSetup setup, char separator) {
  if (setup.layout.columns.size() != 1) {
    return absl::InvalidArgumentError(
        fmt::format("tokens give one value to a step, but the model takes {}; use a table",
                    setup.layout.columns.size()));
  }
  return std::make_unique<TokenReader>(setup, separator);
}

}  // namespace viterbi::cli
