// Reads a file in any text format. The result does not depend on the size of the blocks, on
// gzip and where its members end, or on the line ends. Symbols are in range.
//
// An input's first line holds settings, such as "m1 e1 c2,3": see Apply. The rest is the file.

#include <zlib.h>

#include <algorithm>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "tests/fuzz/reading.h"

namespace viterbi::fuzz {
namespace {

using Names = std::vector<std::string>;

using Group = v1::ColumnGroup;

v1::ModelSchema Model(Group::Kind kind, int columns, const Names& features = {}) {
  v1::ModelSchema model;
  for (const char* state : {"a", "b"}) model.add_states(state);
  model.set_column_per_state(kind == Group::KIND_SCORE);
  Group& group = *model.add_columns();
  group.set_kind(kind);
  group.set_count(columns);
  group.mutable_features()->Add(features.begin(), features.end());
  return model;
}

v1::ModelSchema Categorical(const Names& symbols, bool first_is_unknown = false) {
  v1::ModelSchema model = Model(Group::KIND_SYMBOL, 1);
  Group& group = *model.mutable_columns(0);
  group.set_symbol_count(symbols.empty() ? 4 : symbols.size());
  group.mutable_symbols()->Add(symbols.begin(), symbols.end());
  if (!symbols.empty()) group.add_missing_symbols("N");
  if (first_is_unknown) group.set_unknown_symbol(symbols[0]);
  return model;
}

v1::ModelSchema Mixed() {
  v1::ModelSchema model = Categorical({"walk", "shop"});
  model.mutable_columns(0)->add_features("y");
  *model.add_columns() = Model(Group::KIND_NUMBER, 1, {"x_acc"}).columns(0);
  return model;
}

const v1::ModelSchema kModels[] = {Model(Group::KIND_NUMBER, 1),
                                   Model(Group::KIND_NUMBER, 2, {"x_acc", "y"}),
                                   Model(Group::KIND_NUMBER, 2),
                                   Model(Group::KIND_SCORE, 2),
                                   Categorical({"A", "C", "G", "T"}),
                                   Categorical({"walk", "shop", "stay in", "café"}),
                                   Categorical({"<unk>", "the", "dog", ",", "\"", "#"}, true),
                                   Categorical({"?", "a", " ", "é", "字"}, true),
                                   Categorical({"1", "2", "3"}),
                                   Categorical({}),
                                   Model(Group::KIND_BIT, 2),
                                   Mixed()};

struct Settings {
  const v1::ModelSchema* model = kModels;
  std::string extension;
  cli::InputOptions options;
  // Where the first gzip member ends, in tenths of the file.
  int cut = 5;
};

// A word's first letter names a setting, and the rest is its value: text, or a digit for a choice.
void Apply(const std::string& word, Settings& settings) {
  cli::InputOptions& options = settings.options;
  const std::string text = word.substr(1);
  const Names list = absl::StrSplit(text, ',');
  const unsigned digit = static_cast<uint8_t>(word[1] - '0');
  const auto choose = [&]<typename Enum>(Enum& option, Enum last) {
    option = static_cast<Enum>(digit % (static_cast<int>(last) + 1));
  };
  // clang-format off
  switch (word[0]) {
    case 'm': settings.model = &kModels[digit % std::size(kModels)]; break;
    case 'e': settings.extension = std::array{".txt", ".csv", ".fa", ".tsv"}[digit % 4]; break;
    case 'z': settings.cut = digit % 10; break;
    case 'f': choose(options.format, cli::InputFormat::kChromHmm); break;
    case 'y': choose(options.symbols, reading::Integers::kIndices); break;
    case 's': choose(options.split, cli::Split::kBlankLines); break;
    case 'd': options.decimal_mark = "\0.,"[digit % 3]; break;
    case 'g': choose(options.percent, cli::Percent::kPoints); break;
    case 'a': options.any_order = true; break;
    case 'h': choose(options.header, cli::Header::kAbsent); break;
    case 'b': choose(options.blank_lines, cli::BlankLines::kMissing); break;
    case 'p': options.separator = ",;\t| "[digit % 5]; break;
    case 'k': options.skip_lines = digit % 10; break;
    case 'c': options.columns = list; break;
    case 'r': options.carry = list; break;
    case 'n': options.missing_values = list; break;
    case 'x': options.missing_features = list; break;
    case 'q': options.sequence_column = text; break;
    case 'o': options.constraint_column = text; break;
    default: break;
  }
  // clang-format on
}

// Stored, not compressed: the inflating is zlib's, and only what surrounds it is ours.
std::string GzipMember(const std::string& bytes) {
  const auto little_endian = [](auto number) {
    return std::string(reinterpret_cast<const char*>(&number), sizeof number);
  };
  const uint16_t size = bytes.size();
  const uint32_t checksum = crc32(0, reinterpret_cast<const Bytef*>(bytes.data()), size);
  return std::string("\x1f\x8b\x08\0\0\0\0\0\0\x03\x01", 11) + little_endian(size) +
         little_endian(static_cast<uint16_t>(~size)) + bytes + little_endian(checksum) +
         little_endian(uint32_t{size});
}

void RequireSymbols(const Reading& reading, int symbol_count) {
  for (const Reading::Sequence& sequence : reading.sequences) {
    if (sequence.faulty) continue;
    for (const uint64_t bits : sequence.numbers) {
      const auto symbol = std::bit_cast<double>(bits);
      REQUIRE(std::isnan(symbol) ||
              (symbol >= 0 && symbol < symbol_count && symbol == std::floor(symbol)));
    }
  }
}

void Check(const std::string& input) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(input, absl::MaxSplits('\n', 1));
  const std::string& file = parts.second;
  Settings settings;
  for (const auto word : absl::StrSplit(parts.first, ' ', absl::SkipEmpty())) {
    Apply(std::string(word), settings);
  }
  const auto read = [&](const std::string& content, int64_t block_steps) {
    return Read(content, settings.extension, *settings.model, settings.options, block_steps);
  };

  const absl::StatusOr<Reading> reading = read(file, 4096);
  const int symbol_count = settings.model->columns(0).symbol_count();
  if (reading.ok() && symbol_count > 0 && settings.model->columns_size() == 1)
    RequireSymbols(*reading, symbol_count);
  const int64_t few_steps = 1 + settings.cut % 3;
  if (file.starts_with('\x1f') || file.starts_with('\x93')) {
    return REQUIRE(Agree(reading, read(file, few_steps)));
  }
  const std::string other =
      file.find('\r') == file.npos ? absl::StrReplaceAll(file, {{"\n", "\r\n"}}) : file;
  const size_t cut = other.size() * settings.cut / 10;
  REQUIRE(Agree(reading,
                read(GzipMember(other.substr(0, cut)) + GzipMember(other.substr(cut)), few_steps)));
}

}  // namespace
}  // namespace viterbi::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  // With its line ends doubled, a file still fits in one stored gzip block.
  if (size < 1 << 15) viterbi::fuzz::Check({reinterpret_cast<const char*>(data), size});
  return 0;
}
