#include "client/cli/input/symbols.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/ascii.h"
#include "client/cli/input/numbers.h"
#include "client/cli/text.h"

namespace viterbi::cli {
namespace {

bool IsOneCharacter(std::string_view text) { return CodePointSize(text) == std::ssize(text); }

bool IsAscii(std::string_view text) { return std::ranges::all_of(text, absl::ascii_isascii); }

bool HasSpace(std::string_view text) {
  return std::ranges::any_of(std::array{" ", "\t", "\u00A0", "\u202F", "\u3000"},
                             [&](const char* space) { return text.find(space) != text.npos; });
}

// A letter added, lost or changed, or two swapped.
bool AtMostOneSlipApart(std::string_view a, std::string_view b) {
  while (!a.empty() && !b.empty() && a.front() == b.front()) {
    a.remove_prefix(1);
    b.remove_prefix(1);
  }
  while (!a.empty() && !b.empty() && a.back() == b.back()) {
    a.remove_suffix(1);
    b.remove_suffix(1);
  }
  return (a.size() <= 1 && b.size() <= 1) ||
         (a.size() == 2 && b.size() == 2 && a[0] == b[1] && a[1] == b[0]);
}

}  // namespace

Symbols::Symbols(const v1::GetModelResponse& model, const InputOptions& options) : model_(model) {
  const v1::ModelNames& names = model.names();
  named_ = !names.symbols().empty() && options.symbols != SymbolForm::kIndices;
  are_characters_ = named_;
  for (const std::string& name : options.missing_values) values_.emplace(name, kMissing);
  for (const std::string& name : names.missing_symbols()) values_.emplace(name, kMissing);
  bool numbers_are_names = false;
  if (named_) {
    values_.reserve(names.symbols_size() + values_.size());
    for (int index = 0; const std::string& name : names.symbols()) {
      values_.emplace(name, index);
      if (names.has_unknown_symbol() && name == names.unknown_symbol()) {
        unknown_ = index;
      } else {
        are_characters_ = are_characters_ && IsOneCharacter(name);
      }
      numbers_are_names = numbers_are_names || ParseIndex(name).has_value();
      ++index;
    }
    for (int index = 0; const std::string& name : names.symbols()) {
      if (!IsAscii(name) && !IsOneCharacter(name)) values_.emplace(Composed(name), index);
      ++index;
    }
  }
  // Reading some numbers as names and others as indices would shift a file in silence.
  takes_indices_ =
      !named_ || (options.symbols == SymbolForm::kAuto && !numbers_are_names && !unknown_);
}

std::optional<double> Symbols::FindIndex(std::string_view token) const {
  const std::optional<int64_t> index = WholeNumber(token);
  if (!index || *index < 0 || *index >= model_.info().symbol_count()) return std::nullopt;
  return *index;
}

std::optional<double> Symbols::Find(std::string_view token) const {
  if (const auto value = FindName(token)) return value;
  if (takes_indices_) {
    if (const auto index = FindIndex(token)) return index;
  }
  if (!IsAscii(token)) return FindName(Composed(token));
  // In an open vocabulary "none" and "3.0" are words.
  if (unknown_) return token.empty() || token == "NA" ? std::optional(kMissing) : std::nullopt;
  if (IsMissingWord(token)) return kMissing;
  const std::optional<int64_t> number = WholeNumber(token);
  return number ? FindName(std::to_string(*number)) : std::nullopt;
}

std::optional<double> Symbols::Read(std::string_view token) const {
  if (const auto value = Find(token)) return value;
  // These are signs of a file that is cut up wrongly or not UTF-8, not of a rare word.
  const bool one_token = are_characters_ ? IsOneCharacter(Composed(token)) : !HasSpace(token);
  return one_token && IsUtf8(token) ? unknown_ : std::nullopt;
}

std::optional<double> Symbols::ReadCharacter(std::string_view character) const {
  if (const auto value = FindName(character)) return value;
  if (!named_) return FindIndex(character);
  if (character.size() == 1 && absl::ascii_isalpha(character[0])) {
    const char other_case = static_cast<char>(character[0] ^ ('a' ^ 'A'));
    if (const auto value = FindName({&other_case, 1})) return value;
  }
  return IsUtf8(character) ? unknown_ : std::nullopt;
}

bool Symbols::Resembles(std::string_view token) const {
  if (are_characters_) return IsOneCharacter(token);
  const std::string key = NameKey(token);
  return std::ranges::any_of(model_.names().symbols(), [&](const std::string& name) {
    return AtMostOneSlipApart(key, NameKey(name));
  });
}

std::string Symbols::Explain(std::string_view token) const {
  const int last = model_.info().symbol_count() - 1;
  if (!IsUtf8(token)) return Quoted(token) + " is not UTF-8; save the file as UTF-8";
  if (!named_) return fmt::format("{} is not a symbol index from 0 to {}", Quoted(token), last);
  if (unknown_) {
    return Quoted(token) +
           " has a space in it or is more than one token; see --input-format, --separator and "
           "--columns";
  }
  const std::vector<std::string> names(model_.names().symbols().begin(),
                                       model_.names().symbols().end());
  std::string message =
      fmt::format("{} is not one of the model's symbols ({})", Quoted(token), QuotedList(names));
  if (!WholeNumber(token)) return message + "; if it means \"not observed\", see --missing-values";
  return message + (takes_indices_ ? fmt::format(" nor an index from 0 to {}", last)
                                   : "; if the file holds indices, pass --symbols indices");
}

}  // namespace viterbi::cli
