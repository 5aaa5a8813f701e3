#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "server/engine/emissions/emitter.h"

namespace viterbi::engine {

// The values that a parameter may take.
enum class ParameterRange {
  kFinite,
  kPositive,
  kNotNegative,
  kUnitInterval,
  kLogWeight,
  kStateIndex,
  // The last two axes hold a symmetric, positive definite matrix.
  kCovariance,
};

// One array of a family's message.
struct ParameterRule {
  const char* field;
  // A letter for each axis: P emission rows, D columns, V symbols, M components.
  const char* axes;
  ParameterRange range;
  // Set if each row must sum to 1. It tells whoever breaks the rule what a row is.
  const char* row_meaning = nullptr;
  // A model gives either this array or the next one.
  bool or_next = false;
  // The family gets it as log weights.
  bool as_logs = false;
};

// A family's parameters, checked against its rules. They need not outlive the emitter.
struct Parameters {
  // Row-major. Empty if the model gave the other of two alternatives.
  std::span<const double> operator[](const std::string& field) const {
    const auto found = arrays.find(field);
    return found == arrays.end() ? std::span<const double>() : found->second;
  }

  // P and D.
  int rows = 0;
  int columns = 0;
  std::map<std::string, std::span<const double>> arrays = {};
  // For each enum field of the message, the name of its value.
  std::map<std::string, std::string> choices = {};
};

// What an observation's columns hold. There is one column for a symbol, and P for scores.
enum class ColumnKind { kNumber, kBit, kSymbol, kScore };

// A kind of emission distribution. families/NAME.cc describes the one that is the model's field
// NAME, by defining `Family families::NAME()`. The build lists that folder.
struct Family {
  std::vector<ParameterRule> rules;
  std::unique_ptr<const Emitter> (*make)(const Parameters& given);
  ColumnKind column_kind = ColumnKind::kNumber;
};

// By name.
const std::map<std::string, Family>& Families();

}  // namespace viterbi::engine
