#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "client/cli/input/table.h"

namespace viterbi::cli {

// Checks that a table's rows are steps in the order of time, as far as its other columns show.
class RowOrder {
 public:
  // Checks nothing if `any_order`.
  RowOrder(const TableHead& head, const ColumnRoles& roles, bool any_order);

  void StartSequence() { latest_.clear(); }
  // Fails if the first column of ISO dates has fallen by more than an hour within the sequence.
  absl::Status Add(const Splitter& row, int64_t line);
  // Fails if every row but the last starts with a number or a date, as above a row of totals.
  absl::Status Finish() const;

 private:
  std::optional<size_t> dates_;
  std::string latest_;

  bool numbered_ = false;
  int64_t rows_ = 0;
  absl::Status last_row_;
};

}  // namespace viterbi::cli
