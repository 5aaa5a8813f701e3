#include "client/cli/input/row_order.h"

#include <fmt/core.h>

#include <algorithm>

#include "absl/strings/str_replace.h"
#include "absl/time/time.h"
#include "common/reading/cells.h"
#include "common/text.h"

namespace viterbi::cli {
namespace {

std::optional<absl::Time> IsoTime(std::string_view cell) {
  if (cell.size() < 7 || cell[4] != '-') return std::nullopt;
  const std::string text = absl::StrReplaceAll(std::string(cell), {{" UTC", "Z"}, {"T", " "}});
  for (const char* format : {"%Y-%m-%d", "%Y-%m-%d %H:%M:%E*S", "%Y-%m-%d %H:%M:%E*S %Ez",
                             "%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M %Ez", "%Y-%m-%d %H", "%Y-%m"}) {
    if (absl::Time time; absl::ParseTime(format, text, &time, nullptr)) return time;
  }
  return std::nullopt;
}

}  // namespace

RowOrder::RowOrder(const TableHead& head, const ColumnRoles& roles, bool any_order) {
  if (any_order) return;
  const auto is_other = [&](size_t i) {
    return i != roles.sequence && std::ranges::count(roles.observed, i) == 0;
  };
  for (size_t i = 0; i < head.width && !dates_; ++i) {
    const auto filled = std::ranges::find_if(
        head.rows, [&](auto& row) { return !reading::IsMissingWord(row.cells[i]); });
    if (filled != head.rows.end() && IsoTime(filled->cells[i]) && is_other(i)) dates_ = i;
  }
  numbered_ = is_other(0) && roles.constraint != 0U;
}

absl::Status RowOrder::Add(const Splitter& row, int64_t line) {
  ++rows_;
  if (!last_row_.ok()) last_row_ = absl::OkStatus();
  if (numbered_ && !reading::HasDigit(row[0])) {
    numbered_ = false;
    if (rows_ > 2 && reading::IsWord(row[0])) {
      last_row_ = AtLine(line, fmt::format("every row but this last one starts with a number or a "
                                           "date; remove it if {} starts a "
                                           "row of totals, or else pass --any-order",
                                           Quoted(row[0])));
    }
  }
  if (!dates_) return absl::OkStatus();
  // ISO dates sort as text, so only one that seems to fall needs parsing.
  const std::string_view date = row[*dates_];
  if (date >= latest_) {
    if (date.size() >= 7 && date[4] == '-') latest_ = date;
    return absl::OkStatus();
  }
  const std::optional<absl::Time> time = IsoTime(date);
  // Clocks go back by an hour in autumn.
  if (!time || IsoTime(latest_).value_or(*time) - *time <= absl::Hours(1)) return absl::OkStatus();
  return AtLine(
      line,
      fmt::format(
          "the dates fall from {} to {}; sort the rows oldest first, or pass --sequence-column if "
          "a new sequence starts here, or --any-order if the rows' order is meant",
          Quoted(latest_), Quoted(date)));
}

absl::Status RowOrder::Finish() const { return last_row_; }

}  // namespace viterbi::cli
