#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "common/name_table.h"

namespace viterbi::reading {

// What the caller says that whole numbers are.
enum class Integers { kUnsaid, kNames, kIndices };

// Whether a list of symbols or states is named by whole numbers, as the faces of a die are.
class Numbering {
 public:
  void Add(std::string_view name, int32_t index);

  bool any() const { return numbers_ > 0; }
  bool most() const { return 2 * numbers_ > names_; }
  // Whether the integers of an array are names. Nothing if only the caller can tell: most names
  // are numbers other than their indices.
  std::optional<bool> AreNames(Integers said) const {
    if (said == Integers::kUnsaid && 2 * shifted_ > names_) return std::nullopt;
    return said == Integers::kNames && any();
  }

 private:
  int64_t names_ = 0;
  int64_t numbers_ = 0;
  int64_t shifted_ = 0;
};

// Turns tokens into the indices of symbols. The server and the CLI both read through it, so every
// client gets the same answer. Immutable.
class Vocabulary {
 public:
  // Cast to an unsigned type, this is the largest value, which the engine reads as missing.
  static constexpr int32_t kMissing = -1;
  static constexpr int32_t kRefused = -2;

  Vocabulary() = default;
  // Of `tokens`, the first `named_count` name symbols, and the others mean "missing". `unknown` is
  // the symbol that stands for any other token, or kRefused.
  Vocabulary(int32_t count, NameTable tokens, int32_t named_count, int32_t unknown);

  // Each of these gives a symbol's index, kMissing or kRefused.

  // A token as the model spells it.
  int32_t FindExactly(std::string_view token) const {
    const int32_t index = tokens_.Find(token);
    return index == NameTable::kAbsent ? kRefused : index < named_count_ ? index : kMissing;
  }
  // Also with its accents apart, as "3.0" for "3", or in the other case if the symbols are letters.
  int32_t FindName(std::string_view token) const;
  // A number as an index, unless some name is a number: one file must not be read partly as each.
  int32_t FindIndex(std::string_view token, Integers said = Integers::kUnsaid) const;
  // Any token: a name, an index, a word for "missing", or else the unknown symbol.
  int32_t Read(std::string_view token, Integers said = Integers::kUnsaid) const;
  // One character of text, where a digit is no index if the symbols have names.
  int32_t ReadCharacter(std::string_view character) const;
  // ReadCharacter's answer for each ASCII character.
  const int32_t* ascii() const { return ascii_.data(); }
  // A number of an array that holds names.
  int32_t ReadNumber(double number) const;

  // The bytes of the character that starts `text`. macOS stores "é" as "e" and an accent, and
  // they are one character if the model has "é".
  size_t CharacterSize(std::string_view text) const;
  // Why `token` was refused, without a remedy.
  std::string Explain(std::string_view token) const;
  // If `token` is an IUPAC code for an uncertain base, all such codes that the model lacks, with
  // commas between them. Otherwise empty.
  std::string UncertainBases(std::string_view token) const;

  // V, or 0 if the model has no symbols.
  int32_t count() const { return count_; }
  // V, or 0 if they have no names.
  int32_t named_count() const { return named_count_; }
  const NameTable& tokens() const { return tokens_; }
  int32_t unknown() const { return unknown_; }
  bool has_unknown() const { return unknown_ != kRefused; }
  // Whether every symbol but the unknown one is named by a single character.
  bool is_alphabet() const { return is_alphabet_; }
  const Numbering& numbering() const { return numbering_; }

 private:
  int32_t FindRespelt(const std::string& token) const;

  int32_t count_ = 0;
  NameTable tokens_;
  int32_t named_count_ = 0;
  int32_t unknown_ = kRefused;
  bool is_alphabet_ = false;
  Numbering numbering_;
  // The usual spellings of the names that are spelt otherwise.
  absl::flat_hash_map<std::string, int32_t> respelt_;
  std::vector<int32_t> ascii_;
};

}  // namespace viterbi::reading
