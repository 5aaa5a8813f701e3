// htslib's kseq and bioparser hold a whole record in memory: 240 and 390 MiB for a chromosome of
// 249 million bases, which this streams in 23 MiB. They also take spaces and comments for letters.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "client/cli/input/cell_reader.h"
#include "client/cli/input/formats.h"
#include "common/status_macros.h"
#include "common/text.h"

namespace viterbi::cli {
namespace {

// A byte's code is its symbol's index, or one of these.
constexpr uint8_t kSpecial = 0x80;
constexpr uint8_t kSpaceCode = kSpecial;
constexpr uint8_t kBadCode = kSpecial + 1;
constexpr uint8_t kMissingCode = 0xFF;

class FastaReader final : public Reader {
 public:
  explicit FastaReader(ReaderSetup setup)
      : source_(setup.source),
        options_(std::move(setup.options)),
        letters_(setup.wanted.symbols, options_, ' ') {
    layout_ = std::move(setup.layout);
    layout_.many_sequences = true;
    codes_.fill(kBadCode);
    for (char letter = '!'; letter <= '~'; ++letter) {
      const std::optional<double> symbol = letters_.ReadCharacter({&letter, 1});
      if (symbol) codes_[letter] = std::isnan(*symbol) ? kMissingCode : *symbol;
    }
    codes_[' '] = codes_['\t'] = kSpaceCode;
    // It shows that a file without a last line end was joined to another.
    codes_['>'] = kBadCode;
  }

  absl::StatusOr<bool> Next(int64_t max_steps, Block& block) override {
    if (!open_) VITERBI_RETURN_IF_ERROR(OpenRecord());
    if (!open_) return false;
    block.sequence = name_;
    if (std::ssize(steps_) < max_steps) steps_.resize(max_steps);
    while (block.steps < max_steps) {
      const std::string_view text = source_.buffered();
      if (text.empty()) {
        if (block.steps > 0 && source_.Stalled()) break;
        open_ = source_.Fill();
        VITERBI_RETURN_IF_ERROR(source_.status());
      } else if (column_ == 0 && text[0] == '>') {
        open_ = false;
      } else if (column_ == 0 && text[0] == ';') {
        std::string_view comment;
        source_.NextLine(comment, /*may_stall=*/false);
      } else {
        ReadLine(text.substr(0, max_steps - block.steps), block);
      }
      if (!open_) break;
    }
    block.ends_sequence = !open_;
    block.values.set_packed(steps_.data(), block.steps);
    const bool any_missing =
        block.values.packed().find(static_cast<char>(kMissingCode)) != std::string::npos;
    block.values.set_type(any_missing ? v1::ELEMENT_TYPE_UINT8_OR_NAN : v1::ELEMENT_TYPE_UINT8);
    return true;
  }

 private:
  absl::Status OpenRecord() {
    std::string_view line;
    while (source_.NextLine(line, /*may_stall=*/false) == Source::Got::kLine) {
      line = Trimmed(line);
      if (line.empty() || line[0] == ';') continue;
      if (line[0] != '>') {
        return AtLine(source_.lines_read(),
                      "a FASTA record starts with \">\"; read bare letters with --input-format "
                      "text --split none");
      }
      line = Trimmed(line.substr(1));
      name_ = line.substr(0, line.find_first_of(" \t"));
      if (name_.empty()) name_ = std::to_string(records_);
      ++records_;
      open_ = true;
      break;
    }
    return source_.status();
  }

  // Reads `text` as far as its first line end.
  void ReadLine(std::string_view text, Block& block) {
    const std::string_view letters = text.substr(0, text.find('\n'));
    uint8_t* out = steps_.data() + block.steps;
    uint8_t seen = 0;
    for (const char letter : letters) seen |= * out++ = codes_[static_cast<uint8_t>(letter)];
    if ((seen & kSpecial) == 0 && layout_.carried.empty()) {
      block.steps += std::ssize(letters);
    } else {
      ReadCarefully(letters, block);
    }
    column_ += std::ssize(letters);
    source_.Consume(letters.size());
    if (letters.size() < text.size()) {
      source_.Consume(1);
      source_.CountLine();
      column_ = 0;
    }
  }

  void ReadCarefully(std::string_view letters, Block& block) {
    for (size_t i = 0; i < letters.size(); ++i) {
      const uint8_t code = codes_[static_cast<uint8_t>(letters[i])];
      if (code == kSpaceCode) continue;
      if (code == kBadCode && block.fault.ok()) {
        const std::string_view letter =
            letters.substr(i, std::max(CodePointSize(letters.substr(i)), 1));
        block.Spoil(
            AtLine(source_.lines_read() + 1,
                   fmt::format("at character {}, {}", column_ + i + 1, letters_.Explain(letter))));
      }
      steps_[block.steps++] = code;
      if (!layout_.carried.empty()) block.carried.emplace_back(1, letters[i]);
    }
  }

  Source& source_;
  const InputOptions options_;
  const CellReader letters_;
  std::array<uint8_t, 256> codes_;
  std::vector<uint8_t> steps_;
  bool open_ = false;
  std::string name_;
  int64_t records_ = 0;
  // The bytes of the current line that have been read.
  int64_t column_ = 0;
};

}  // namespace

MaybeReader OpenFasta(ReaderSetup setup) {
  const reading::Vocabulary* symbols = setup.wanted.symbols;
  if (symbols == nullptr || symbols->named_count() == 0 || symbols->count() > kSpecial) {
    return absl::InvalidArgumentError(fmt::format(
        "FASTA needs a categorical model whose `symbols` name at most {} letters", kSpecial));
  }
  return std::make_unique<FastaReader>(std::move(setup));
}

}  // namespace viterbi::cli
