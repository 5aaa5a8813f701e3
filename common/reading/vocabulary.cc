#include "common/reading/vocabulary.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "common/reading/cells.h"
#include "common/text.h"

namespace viterbi::reading {
namespace {

bool IsOneCharacter(std::string_view text) {
  return !text.empty() && CodePointSize(text) == std::ssize(text);
}

// "3" for "3.0", and "é" for an "e" with an accent.
std::string UsualSpelling(std::string_view token, bool of_numbers_too) {
  if (!std::ranges::all_of(token, absl::ascii_isascii)) return Composed(token);
  const std::optional<int64_t> number = of_numbers_too ? WholeNumber(token) : std::nullopt;
  return number ? std::to_string(*number) : std::string(token);
}

}  // namespace

void Numbering::Add(std::string_view name, int32_t index) {
  const std::optional<int64_t> number = WholeNumber(name);
  ++names_;
  numbers_ += number ? 1 : 0;
  shifted_ += number && *number != index ? 1 : 0;
}

Vocabulary::Vocabulary(int32_t count, NameTable tokens, int32_t named_count, int32_t unknown)
    : count_(count),
      tokens_(std::move(tokens)),
      named_count_(named_count),
      unknown_(unknown),
      is_alphabet_(named_count > 0) {
  for (int32_t index = 0; index < named_count; ++index) {
    const std::string& name = tokens_[index];
    std::string usual = UsualSpelling(name, true);
    is_alphabet_ &= index == unknown || IsOneCharacter(name);
    if (index != unknown) numbering_.Add(name, index);
    if (usual != name) respelt_.emplace(std::move(usual), index);
  }
  for (int code = 0; code < 128; ++code) {
    ascii_.push_back(ReadCharacter(std::string(1, static_cast<char>(code))));
  }
}

int32_t Vocabulary::FindRespelt(const std::string& token) const {
  if (const int32_t symbol = FindExactly(token); symbol != kRefused) return symbol;
  const auto found = respelt_.find(token);
  return found == respelt_.end() ? kRefused : found->second;
}

int32_t Vocabulary::FindName(std::string_view token) const {
  if (const int32_t symbol = FindExactly(token); symbol != kRefused) return symbol;
  // Among other words, "3.0" is a word of its own.
  const std::string usual = UsualSpelling(token, !has_unknown() || numbering_.most());
  const int32_t symbol = FindRespelt(usual);
  if (symbol != kRefused || !is_alphabet_ || !IsOneCharacter(usual)) return symbol;
  return FindExactly(InOtherCase(usual));
}

int32_t Vocabulary::FindIndex(std::string_view token, Integers said) const {
  const bool may_be_name = said == Integers::kNames || numbering_.any() || has_unknown();
  if (named_count_ > 0 && said != Integers::kIndices && may_be_name) return kRefused;
  const int64_t index = WholeNumber(token).value_or(-1);
  return index >= 0 && index < count_ ? static_cast<int32_t>(index) : kRefused;
}

int32_t Vocabulary::Read(std::string_view token, Integers said) const {
  const bool indices = said == Integers::kIndices;
  int32_t symbol = FindName(token);
  if (symbol == kRefused || (indices && symbol != kMissing)) symbol = FindIndex(token, said);
  if (symbol != kRefused) return symbol;
  // Where any word may come, "NA" and "none" are words.
  if (has_unknown() && !indices && !token.empty()) return IsUtf8(token) ? unknown_ : kRefused;
  return IsMissingWord(token) ? kMissing : kRefused;
}

int32_t Vocabulary::ReadCharacter(std::string_view character) const {
  const int32_t symbol = named_count_ > 0 ? FindName(character) : Read(character);
  return symbol == kRefused && IsUtf8(character) ? unknown_ : symbol;
}

int32_t Vocabulary::ReadNumber(double number) const {
  if (std::isnan(number)) return kMissing;
  const int32_t symbol = FindName(std::abs(number) < 1e15 && std::trunc(number) == number
                                      ? std::to_string(static_cast<int64_t>(number))
                                      : fmt::format("{}", number));
  return symbol == kRefused ? unknown_ : symbol;
}

size_t Vocabulary::CharacterSize(std::string_view text) const {
  const size_t letter = std::max(CodePointSize(text), 1);
  const size_t first_accent = AccentSize(text.substr(letter));
  if (first_accent == 0 || FindExactly(text.substr(letter, first_accent)) != kRefused) {
    return letter;
  }
  constexpr size_t kMaxBytes = 12;
  size_t size = letter + first_accent;
  while (size < kMaxBytes && AccentSize(text.substr(size)) > 0) {
    size += AccentSize(text.substr(size));
  }
  return FindName(text.substr(0, size)) == kRefused ? letter : size;
}

std::string Vocabulary::UncertainBases(std::string_view token) const {
  const auto has = [&](char letter) { return FindName({&letter, 1}) != kRefused; };
  if (!is_alphabet_ || token.size() != 1 || !has('A') || !has('C') || !has('G') || has('L')) {
    return "";
  }
  std::string codes;
  for (const char code : std::string_view("NRYSWKMBDHV")) {
    if (!has(code)) codes += codes.empty() ? std::string{code} : std::string{',', code};
  }
  const bool is_code = token[0] != ',' && codes.find(absl::ascii_toupper(token[0])) != codes.npos;
  return is_code ? codes : "";
}

std::string Vocabulary::Explain(std::string_view token) const {
  if (!UncertainBases(token).empty()) {
    return Quoted(token) + " is an IUPAC code for an uncertain base, which the model lacks";
  }
  if (named_count_ == 0) {
    return fmt::format("{} is not a symbol index from 0 to {}", Quoted(token), count_ - 1);
  }
  return fmt::format("{} is not one of the model's symbols ({})", Quoted(token),
                     QuotedList(tokens_.names().first(named_count_)));
}

}  // namespace viterbi::reading
