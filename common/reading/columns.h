#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/reading/vocabulary.h"

// Which of a table's columns a model takes. The CLI asks here, and Python through the server.
// Failures are INVALID_ARGUMENT.

namespace viterbi::reading {

inline constexpr int32_t kNoColumn = -1;

// For each name, the heading that it goes with, or kNoColumn. An exact match wins. Otherwise case,
// spaces, '_', '-' and '.' do not count, and two matches are refused.
absl::StatusOr<std::vector<int32_t>> MatchNames(std::span<const std::string> names,
                                                std::span<const std::string> headings);

// The most memory that matching takes for each of these names or headings.
size_t MatchingBytes(const auto& names) {
  size_t bytes = 0;
  for (const std::string& name : names) bytes += 512 + 8 * name.size();
  return bytes;
}

// The columns that a model takes.
struct Wanted {
  // Leaves out the features that the input lacks.
  absl::Status Omit(std::span<const std::string> features);

  size_t count = 0;
  // One for each, or none.
  std::vector<std::string> names;
  // The names are the states', so a table need not use them.
  bool names_are_states = false;
  std::vector<std::string> omitted;
  // Set if the one column holds symbols.
  const Vocabulary* symbols = nullptr;
  // If symbols stand beside other columns: for each column its symbols, or null.
  std::vector<const Vocabulary*> mixed;
};

// What a column's first cells show. A counter rises by 1 in each row, as years do.
enum class Content { kEmpty, kSymbols, kCounter, kNumbers, kDates, kWords, kOther };
Content ContentOf(std::span<const std::string_view> cells, const Vocabulary* symbols);

struct Table {
  // One for each column, or none.
  std::vector<std::string> headings;
  std::vector<Content> contents;
  // The columns that the caller has named for another use. A carried one may be observed too.
  std::vector<size_t> taken;
  std::vector<size_t> carried;
};

// For a message: the headings, or the number of columns.
std::string Describe(std::span<const std::string> headings, size_t width);
// Whether some heading is one of `names` or has one in it, as "p_A" has "A".
bool HoldsNames(std::span<const std::string> headings, std::span<const std::string> names);

struct Choice {
  // In the model's order.
  std::vector<size_t> observed;
  // Those left out only for how they start. A number in one shows that the choice may be wrong.
  std::vector<size_t> text = {};
};

// Goes by name if both sides have names, and else takes what remains without the index, dates and
// words. A failure has no remedy, since each client has its own.
absl::StatusOr<Choice> ChooseColumns(const Wanted& wanted, const Table& table);

}  // namespace viterbi::reading
