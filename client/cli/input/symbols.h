#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "client/cli/input/options.h"
#include "viterbi/v1/model_service.pb.h"

namespace viterbi::cli {

// Turns a categorical model's tokens into symbol indices, or NaN for missing ones.
class Symbols {
 public:
  // `model` must outlive this.
  Symbols(const v1::GetModelResponse& model, const InputOptions& options);

  // A symbol's name, or a name for "missing".
  std::optional<double> FindName(std::string_view token) const {
    const auto found = values_.find(absl::string_view(token.data(), token.size()));
    return found == values_.end() ? std::nullopt : std::optional(found->second);
  }
  // Also indices, where they cannot be taken for names, and other spellings.
  std::optional<double> Find(std::string_view token) const;
  // Also any other token, if the model has an unknown symbol.
  std::optional<double> Read(std::string_view token) const;
  // One character of text or FASTA, where case may differ and a digit is no index.
  std::optional<double> ReadCharacter(std::string_view character) const;
  // Whether `token` could be a symbol's name with its case changed or one slip in it.
  bool Resembles(std::string_view token) const;
  // Why Read refused `token`.
  std::string Explain(std::string_view token) const;

  bool has_unknown() const { return unknown_.has_value(); }
  // Whether every symbol is named by one character.
  bool are_characters() const { return are_characters_; }

 private:
  std::optional<double> FindIndex(std::string_view token) const;

  const v1::GetModelResponse& model_;
  absl::flat_hash_map<std::string, double> values_;
  std::optional<double> unknown_;
  bool named_ = false;
  bool takes_indices_ = false;
  bool are_characters_ = false;
};

}  // namespace viterbi::cli
