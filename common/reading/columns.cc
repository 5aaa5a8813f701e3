#include "common/reading/columns.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_split.h"
#include "common/reading/cells.h"
#include "common/status_macros.h"
#include "common/text.h"

namespace viterbi::reading {
namespace {

using Columns = std::vector<size_t>;
using Names = std::span<const std::string>;

// The keys of `names` without what they all start and end with: "a" and "b" for "p_A" and "p_B".
std::vector<std::string> Cores(Names names) {
  std::vector<std::string> cores(names.size());
  std::ranges::transform(names, cores.begin(), NameKey);
  for (int end = 0; end < 2 && cores.size() > 1; ++end) {
    const auto [least, most] = std::ranges::minmax_element(cores);
    const size_t shared = std::ranges::mismatch(*least, *most).in1 - least->begin();
    for (std::string& core : cores) std::ranges::reverse(core.erase(0, shared));
  }
  return cores;
}

// For each heading, the name that it has in it, or kNoColumn. The name in its own place wins.
std::vector<int32_t> HeldNames(Names headings, Names names) {
  const std::vector<std::string> cores = Cores(headings);
  const std::vector<std::string> name_cores = Cores(names);
  absl::flat_hash_map<std::string, int32_t> by_core;
  absl::flat_hash_map<std::string, int32_t> by_key;
  for (int32_t i = 0; i < std::ssize(names); ++i) {
    if (!name_cores[i].empty()) by_core.emplace(name_cores[i], i);
    by_key.emplace(NameKey(names[i]), i);
  }
  std::vector<int32_t> held(headings.size(), kNoColumn);
  for (int32_t i = 0; i < std::ssize(headings); ++i) {
    for (const auto word :
         absl::StrSplit(headings[i], absl::ByAnyChar(" \t,;_-.:=|/()[]"), absl::SkipEmpty())) {
      const auto name = by_key.find(NameKey({word.data(), word.size()}));
      if (name != by_key.end() && held[i] != i) held[i] = name->second;
    }
    if (const auto name = by_core.find(cores[i]); name != by_core.end()) {
      held[i] = i < std::ssize(names) && name_cores[i] == cores[i] ? i : name->second;
    }
  }
  return held;
}

// pandas calls the columns of an array 0, 1, 2 and so on.
bool IsNumbered(Names headings) {
  int number = 0;
  return std::ranges::all_of(headings, [&](const std::string& heading) {
    return heading.empty() || heading.starts_with("Unnamed: ") ||
           heading == std::to_string(number++);
  });
}

// Whether a column is an index, or the nothing that a separator at the end of each row makes.
bool IsFiller(const Table& table, size_t column, size_t wanted) {
  const bool headed = !table.headings.empty();
  if (headed && table.headings[column].starts_with("Unnamed: ")) return true;
  if (headed && !table.headings[column].empty()) return false;
  const size_t last = table.contents.size() - 1;
  return column == 0 ? headed && last > 0
                     : column == last && last >= wanted && table.contents[last] == Content::kEmpty;
}

absl::StatusOr<Choice> ChooseByPlace(const Wanted& wanted, const Table& table) {
  const std::set<size_t> is_carried(table.carried.begin(), table.carried.end());
  Choice choice;
  Columns& columns = choice.observed;
  Columns carried;
  for (size_t i = 0; i < table.contents.size(); ++i) {
    if (IsFiller(table, i, wanted.count) || std::ranges::count(table.taken, i) > 0) continue;
    const Content content = table.contents[i];
    const bool text =
        table.contents.size() > 1 &&
        (content == Content::kDates || (content == Content::kWords && wanted.symbols == nullptr));
    if (!is_carried.contains(i)) {
      (text ? choice.text : columns).push_back(i);
    } else if (!text) {
      carried.push_back(i);
    }
  }
  const auto count = [&](const Columns& some, Content content) {
    return std::ranges::count(some, content, [&](size_t i) { return table.contents[i]; });
  };
  if (columns.empty() && count(choice.text, Content::kWords) == 0) columns.swap(carried);
  // Beside other columns, only symbols' names tell which is meant: day numbers could be indices.
  // Where any word may come, the words stand before their tags, of which some are words too.
  const bool any_word = wanted.symbols != nullptr && wanted.symbols->has_unknown();
  const auto first_text = std::ranges::find_if(columns, [&](size_t i) {
    return table.contents[i] != Content::kCounter && table.contents[i] != Content::kNumbers;
  });
  if (count(columns, Content::kSymbols) == 1 &&
      (!any_word || table.contents[*first_text] == Content::kSymbols)) {
    std::erase_if(columns, [&](size_t i) { return table.contents[i] != Content::kSymbols; });
  }
  if (columns.size() != wanted.count) {
    return absl::InvalidArgumentError(fmt::format("the model takes {} column{}, but {}",
                                                  wanted.count, wanted.count == 1 ? "" : "s",
                                                  Describe(table.headings, table.contents.size())));
  }
  // People carry the observations too. Years or tags must not then be decoded in their place.
  const auto wordy =
      count(carried, Content::kSymbols) + (any_word ? count(carried, Content::kWords) : 0);
  if ((wordy > 0 && count(columns, Content::kSymbols) == 0) ||
      (count(columns, Content::kCounter) > count(carried, Content::kCounter) &&
       count(carried, Content::kNumbers) > 0)) {
    return absl::InvalidArgumentError("a carried column could be the observed one; " +
                                      Describe(table.headings, table.contents.size()));
  }
  return choice;
}

}  // namespace

absl::StatusOr<std::vector<int32_t>> MatchNames(Names names, Names headings) {
  std::vector<int32_t> columns(names.size(), kNoColumn);
  std::vector<bool> claimed(headings.size());
  for (const bool exact : {true, false}) {
    if (std::ranges::count(columns, kNoColumn) == 0) break;
    const auto key = [&](const std::string& name) { return exact ? name : NameKey(name); };
    absl::flat_hash_map<std::string, std::vector<int32_t>> free;
    for (int32_t i = 0; i < std::ssize(headings); ++i) {
      if (!claimed[i]) free[key(headings[i])].push_back(i);
    }
    free.erase("");
    for (size_t i = 0; i < names.size(); ++i) {
      const auto found = columns[i] == kNoColumn ? free.find(key(names[i])) : free.end();
      if (found == free.end()) continue;
      const std::vector<int32_t>& matches = found->second;
      if (matches.size() > 1) {
        return absl::InvalidArgumentError(fmt::format(
            "columns {} and {} both match {}", matches[0] + 1, matches[1] + 1, Quoted(names[i])));
      }
      if (claimed[matches[0]] && !exact) {
        return absl::InvalidArgumentError(fmt::format("column {} matches {} and another name",
                                                      Quoted(headings[matches[0]]),
                                                      Quoted(names[i])));
      }
      claimed[columns[i] = matches[0]] = true;
    }
  }
  return columns;
}

absl::Status Wanted::Omit(Names features) {
  if (features.empty()) return absl::OkStatus();
  const Names own = names_are_states ? Names() : Names(names);
  VITERBI_ASSIGN_OR_RETURN(const std::vector<int32_t> found, MatchNames(features, own));
  if (const auto absent = std::ranges::find(found, kNoColumn); absent != found.end()) {
    return absl::InvalidArgumentError(fmt::format("{} is not among the model's features ({})",
                                                  Quoted(features[absent - found.begin()]),
                                                  own.empty() ? "none" : QuotedList(own)));
  }
  const std::set<int32_t> lacking(found.begin(), found.end());
  for (int32_t i = 0; std::string & name : std::exchange(names, {})) {
    (lacking.contains(i++) ? omitted : names).push_back(std::move(name));
  }
  for (auto i = lacking.rbegin(); i != lacking.rend() && !mixed.empty(); ++i)
    mixed.erase(mixed.begin() + *i);
  count = names.size();
  return count > 0 ? absl::OkStatus() : absl::InvalidArgumentError("no feature is left to read");
}

Content ContentOf(std::span<const std::string_view> cells, const Vocabulary* symbols) {
  if (std::ranges::all_of(cells, &std::string_view::empty)) return Content::kEmpty;
  std::vector<std::string_view> filled(cells.begin(), cells.end());
  std::erase_if(filled, [&](std::string_view cell) {
    return IsMissingWord(cell) ||
           (symbols != nullptr && symbols->FindName(cell) == Vocabulary::kMissing);
  });
  const auto is_symbol = [&](std::string_view cell) {
    return symbols != nullptr && symbols->FindName(cell) >= 0;
  };
  const auto skips = [](std::string_view cell, std::string_view next) {
    return !ParseIndex(cell) || ParseIndex(next).value_or(0) - 1 != ParseIndex(cell);
  };
  const bool counts = cells.size() > 1 && std::ranges::adjacent_find(cells, skips) == cells.end();
  if (!counts && 2 * std::ranges::count_if(filled, is_symbol) > std::ssize(filled))
    return Content::kSymbols;
  if (std::ranges::none_of(filled, HasDigit) && std::ranges::any_of(filled, IsWord)) {
    return Content::kWords;
  }
  if (std::ranges::none_of(filled, IsNumber)) {
    return !filled.empty() && IsDate(filled[0]) ? Content::kDates : Content::kOther;
  }
  return counts ? Content::kCounter : Content::kNumbers;
}

std::string Describe(Names headings, size_t width) {
  if (!headings.empty()) return "the columns are " + QuotedList(headings);
  return fmt::format("the table has {} column{} and no header", width, width == 1 ? "" : "s");
}

bool HoldsNames(Names headings, Names names) {
  return std::ranges::any_of(HeldNames(headings, names), [](int32_t i) { return i != kNoColumn; });
}

absl::StatusOr<Choice> ChooseColumns(const Wanted& wanted, const Table& table) {
  if (wanted.names.empty() || table.headings.empty()) return ChooseByPlace(wanted, table);
  // A column that has another use may be named like a state by chance.
  std::vector<std::string> headings = table.headings;
  for (const size_t i : table.taken) headings[i].clear();
  // An omitted feature keeps its own column from being taken for another's.
  std::vector<std::string> names = wanted.names;
  names.insert(names.end(), wanted.omitted.begin(), wanted.omitted.end());
  VITERBI_ASSIGN_OR_RETURN(std::vector<int32_t> found, MatchNames(names, headings));
  found.resize(wanted.count);
  std::vector<std::string> absent;
  for (size_t i = 0; i < found.size(); ++i) {
    if (found[i] == kNoColumn) absent.push_back(names[i]);
  }
  if (absent.empty()) return Choice{{found.begin(), found.end()}};
  if (IsNumbered(table.headings)) return ChooseByPlace(wanted, table);
  if (!wanted.names_are_states || absent.size() < wanted.count) {
    return absl::InvalidArgumentError(fmt::format("no column for the model's {}; {}",
                                                  QuotedList(absent),
                                                  Describe(table.headings, table.contents.size())));
  }
  VITERBI_ASSIGN_OR_RETURN(Choice choice, ChooseByPlace(wanted, table));
  headings.clear();
  for (const size_t i : choice.observed) headings.push_back(table.headings[i]);
  for (int32_t i = 0; const int32_t state : HeldNames(headings, wanted.names)) {
    if (state != kNoColumn && state != i) {
      return absl::InvalidArgumentError(
          fmt::format("the columns {} are not in the order of the model's states, {}",
                      QuotedList(headings), QuotedList(wanted.names)));
    }
    ++i;
  }
  return choice;
}

}  // namespace viterbi::reading
