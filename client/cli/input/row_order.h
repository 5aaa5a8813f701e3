#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/time/civil_time.h"
#include "client/cli/input/table.h"

namespace viterbi::cli {

// Checks that a table's rows are steps in the order of time, as far as its other columns show.
class RowOrder {
 public:
  // Checks nothing if `any_order`.
  RowOrder(const TableHead& head, const ColumnRoles& roles, bool any_order);

  // The first column of dates.
  std::optional<size_t> dates() const { return dates_; }

  void StartSequence() { latest_ = absl::CivilSecond::min(); }
  // Fails if that column has a word, or has fallen by more than an hour within the sequence.
  absl::Status Add(const Splitter& row, int64_t line);
  // Fails if every row but the last starts with a number, as above a row of totals.
  absl::Status Finish() const { return last_row_; }

 private:
  std::optional<size_t> dates_;
  // In UTC.
  absl::CivilSecond latest_;

  bool numbered_ = false;
  int64_t rows_ = 0;
  absl::Status last_row_;
};

}  // namespace viterbi::cli
