#include "client/cli/input/row_order.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "common/reading/cells.h"
#include "common/text.h"

namespace viterbi::cli {
namespace {

// A date that starts as in ISO 8601, in UTC if it has an offset. Exports add all kinds of zone
// and fraction, so no one format of absl::ParseTime fits.
std::optional<absl::CivilSecond> IsoTime(std::string_view cell) {
  if (cell.size() < 7 || cell[4] != '-') return std::nullopt;
  const auto take = [&](std::string_view before, int otherwise) {
    if (cell.size() < 2 || before.find(cell[0]) == before.npos) return otherwise;
    const char* end = std::from_chars(cell.begin() + 1, cell.end(), otherwise).ptr;
    cell = {end, cell.end()};
    return otherwise;
  };
  const int64_t year = ParseIndex(cell.substr(0, 4)).value_or(0);
  cell.remove_prefix(4);
  const int month = take("-", 0);
  const int day = take("-", 1);
  int64_t hour = take("T ", 0);
  int64_t minute = take(":", 0);
  const int second = take(":", 0);
  if (cell.ends_with("AM") || cell.ends_with("PM"))
    hour = hour % 12 + (cell.ends_with("PM") ? 12 : 0);
  cell.remove_prefix(std::min(cell.find_first_of("+-"), cell.size()));
  const int64_t sign = cell.starts_with('-') ? -1 : 1;
  const int64_t offset = take("+-", 0);
  minute -= sign * (offset < 100 ? 60 * offset + take(":", 0) : 60 * (offset / 100) + offset % 100);
  if (year == 0 || month < 1 || month > 12) return std::nullopt;
  return absl::CivilSecond(year, month, day, hour, minute, second);
}

}  // namespace

RowOrder::RowOrder(const TableHead& head, const ColumnRoles& roles, bool any_order) {
  if (any_order) return;
  const auto is_other = [&](size_t i) {
    return i != roles.sequence && std::ranges::count(roles.observed, i) == 0;
  };
  bool iso = false;
  for (size_t i = 0; i < head.width && !iso; ++i) {
    const auto dated =
        std::ranges::find_if(head.rows, [&](auto& row) { return reading::IsDate(row.cells[i]); });
    // A header may go on for a row or two. More words make it a column of notes.
    const auto words =
        std::ranges::count_if(head.rows, [&](auto& row) { return reading::IsWord(row.cells[i]); });
    if (dated == head.rows.end() || words > (i == 0 ? 3 : 0) || !is_other(i)) continue;
    iso = IsoTime(dated->cells[i]).has_value();
    if (iso || !dates_) dates_ = i;
  }
  numbered_ = is_other(0) && roles.constraint != 0U;
}

absl::Status RowOrder::Add(const Splitter& row, int64_t line) {
  ++rows_;
  if (!last_row_.ok()) last_row_ = absl::OkStatus();
  const auto no_step = [&](std::string_view word, std::string_view among) {
    return AtLine(line, fmt::format("{} stands among {}; remove the row if it is no step, as "
                                    "totals are not, or else pass --any-order",
                                    Quoted(word), among));
  };
  if (numbered_ && !reading::HasDigit(row[0])) {
    numbered_ = false;
    if (rows_ > 2 && reading::IsWord(row[0])) last_row_ = no_step(row[0], "numbers");
  }
  if (!dates_) return absl::OkStatus();
  const std::string_view date = row[*dates_];
  const std::optional<absl::CivilSecond> time = IsoTime(date);
  if (!time) return reading::IsWord(date) ? no_step(date, "dates") : absl::OkStatus();
  latest_ = std::max(latest_, *time);
  // Clocks go back by an hour in autumn.
  if (latest_ - *time <= 3600) return absl::OkStatus();
  return AtLine(
      line,
      fmt::format(
          "the dates fall back to {}; sort the rows oldest first, or pass --sequence-column if "
          "a new sequence starts here, or --any-order if the rows' order is meant",
          Quoted(date)));
}

}  // namespace viterbi::cli
