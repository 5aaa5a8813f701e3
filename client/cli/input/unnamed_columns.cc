#include "client/cli/input/unnamed_columns.h"

#include <fmt/core.h>

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "client/cli/input/numbers.h"
#include "client/cli/text.h"

namespace viterbi::cli {
namespace {

// A column that could hold the observations.
struct Candidate {
  size_t column;
  bool carried;
  // Those in the first rows.
  std::vector<std::string_view> cells;
};

bool IsBlank(const Candidate& candidate) {
  return std::ranges::all_of(candidate.cells, IsMissingWord);
}

// As years, timestamps and ids do.
bool CountsUp(const Candidate& candidate) {
  return std::ranges::all_of(candidate.cells,
                             [](auto cell) { return ParsePlainNumber(cell).has_value(); }) &&
         std::ranges::is_sorted(candidate.cells, {}, ParsePlainNumber);
}

// Rises in every row, for too long to be chance.
bool IsCounter(const Candidate& candidate) {
  return candidate.cells.size() >= 8 && CountsUp(candidate) &&
         std::ranges::adjacent_find(candidate.cells) == candidate.cells.end();
}

bool HoldsNames(const Candidate& candidate, const Symbols& symbols) {
  const auto is_name = [&](std::string_view cell) { return symbols.FindName(cell).has_value(); };
  return 2 * std::ranges::count_if(candidate.cells, is_name) > std::ssize(candidate.cells);
}

// "12", but also "$12", "12%", "12 kg" and "[12".
bool IsNearlyNumber(std::string_view cell) {
  while (!cell.empty() && cell.front() != '#' && !absl::ascii_isalnum(cell.front())) {
    cell.remove_prefix(1);
  }
  const size_t end = std::min(cell.find_first_not_of("0123456789.,"), cell.size());
  const std::string_view unit = Trimmed(cell.substr(end));
  // Dates and times go on with more numbers, where a unit has at most a power.
  const int digits = std::ranges::any_of(unit, absl::ascii_islower) ? 1 : 0;
  return LooksLikeNumber(cell.substr(0, end)) && unit.find_first_of(" :") == unit.npos &&
         std::ranges::count_if(unit, absl::ascii_isdigit) <= digits && !unit.starts_with('-');
}

// Values that are written oddly count, such as "12 kg", or "Walk" for "walk".
bool MayHoldValues(const Candidate& candidate, const TableHead& head, const Symbols* symbols) {
  std::vector<std::string_view> filled = candidate.cells;
  std::erase_if(filled, IsMissingWord);
  // A named column that is empty so far may fill up later.
  if (filled.empty()) return !head.header.empty() || candidate.column + 1 < head.width;
  if (symbols == nullptr) {
    return std::ranges::any_of(filled, LooksLikeNumber) || IsNearlyNumber(filled[0]);
  }
  const auto is_symbol = [&](std::string_view cell) { return symbols->Find(cell).has_value(); };
  return 2 * std::ranges::count_if(filled, is_symbol) > std::ssize(filled) ||
         (!symbols->has_unknown() && symbols->Resembles(filled[0]));
}

std::vector<Candidate> FindCandidates(const TableHead& head, const ColumnRoles& roles) {
  std::vector<Candidate> candidates;
  for (size_t column = 0; column < head.width; ++column) {
    const bool index = !head.header.empty() && (head.header[column].empty() ||
                                                head.header[column].starts_with("Unnamed: "));
    if (index || column == roles.sequence || column == roles.constraint) continue;
    candidates.push_back({column, std::ranges::count(roles.carried, column) > 0, {}});
    for (const auto& row : head.rows) candidates.back().cells.emplace_back(row[column]);
  }
  return candidates;
}

absl::Status Mismatch(const TableHead& head, bool numbers, size_t found, size_t wanted) {
  std::string message = fmt::format("the model takes {} column{}, but {}", wanted,
                                    wanted == 1 ? "" : "s", DescribeColumns(head));
  if (found > wanted) message += ". Choose with --columns";
  if (found > wanted && wanted == 1 && head.header.empty()) {
    message += numbers && head.separator == ',' && head.width == 2
                   ? ", or pass --decimal comma if these are decimal commas"
                   : ", or pass --split lines if each line is a sequence";
  }
  return absl::InvalidArgumentError(message);
}

}  // namespace

absl::StatusOr<std::vector<size_t>> PickUnnamedColumns(const TableHead& head,
                                                       const Symbols* symbols,
                                                       const ColumnRoles& roles, size_t wanted) {
  std::vector<Candidate> candidates = FindCandidates(head, roles);
  const auto drop_if_spare = [&](auto unwanted) {
    if (candidates.size() >= wanted + std::ranges::count_if(candidates, unwanted)) {
      std::erase_if(candidates, unwanted);
    }
  };
  // Leaving out observations that cannot be read would put years or ids in their place.
  const bool has_counter = std::ranges::any_of(
      candidates, [](const Candidate& c) { return !c.carried && IsCounter(c); });
  drop_if_spare([&](const Candidate& c) {
    return !MayHoldValues(c, head, symbols) && (!has_counter || symbols != nullptr || IsBlank(c));
  });
  // Day numbers could pass for symbol indices.
  drop_if_spare([&](const Candidate& c) { return symbols != nullptr && !HoldsNames(c, *symbols); });
  // The observations themselves may be carried too.
  drop_if_spare([](const Candidate& c) { return c.carried && CountsUp(c); });
  if (candidates.size() != wanted)
    return Mismatch(head, symbols == nullptr, candidates.size(), wanted);
  std::vector<size_t> columns(wanted);
  std::ranges::transform(candidates, columns.begin(), &Candidate::column);
  return columns;
}

}  // namespace viterbi::cli
