#include "client/cli/input/columns.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "client/cli/input/unnamed_columns.h"
#include "client/cli/text.h"
#include "common/status_macros.h"

namespace viterbi::cli {
namespace {

using Columns = std::vector<size_t>;

// Finds names as they are written, or else whatever their case and spaces.
class NameIndex {
 public:
  explicit NameIndex(const std::vector<std::string>& names) {
    for (size_t i = 0; i < names.size(); ++i) {
      if (names[i].empty()) continue;
      exact_[names[i]].push_back(i);
      loose_[NameKey(names[i])].push_back(i);
    }
  }

  Columns Find(const std::string& name) const {
    if (const auto found = exact_.find(name); found != exact_.end()) return found->second;
    const auto found = loose_.find(NameKey(name));
    return found == loose_.end() ? Columns() : found->second;
  }

 private:
  std::map<std::string, Columns> exact_;
  std::map<std::string, Columns> loose_;
};

absl::Status Refuse(const std::string& message) { return absl::InvalidArgumentError(message); }

class Assigner {
 public:
  explicit Assigner(const TableHead& head) : head_(head), header_(head.header) {}

  // Names win over numbers, and "3-9" is a range of numbers.
  absl::StatusOr<Columns> Resolve(const std::vector<std::string>& names,
                                  std::string_view flag) const {
    Columns columns;
    for (const std::string& name : names) {
      const Columns found = header_.Find(name);
      if (found.size() > 1) return Twice(name, found);
      if (!found.empty()) {
        columns.push_back(found[0]);
        continue;
      }
      const size_t dash = name.find('-');
      const int64_t first = ParseIndex(name.substr(0, dash)).value_or(0);
      const int64_t last = ParseIndex(name.substr(dash + 1)).value_or(0);
      if (first < 1 || last < first || last > static_cast<int64_t>(head_.width)) {
        return Refuse(
            fmt::format("{}: no column {}; {}", flag, Quoted(name), DescribeColumns(head_)));
      }
      for (int64_t number = first; number <= last; ++number) columns.push_back(number - 1);
    }
    return columns;
  }

  absl::StatusOr<std::optional<size_t>> ResolveOne(const std::string& name,
                                                   std::string_view flag) const {
    if (name.empty()) return std::nullopt;
    VITERBI_ASSIGN_OR_RETURN(const Columns columns, Resolve({name}, flag));
    if (columns.size() > 1) return Refuse(fmt::format("{} takes one column", flag));
    return columns[0];
  }

  // --columns go to the features in order, unless they are named after them.
  absl::StatusOr<Columns> Chosen(const std::vector<std::string>& names,
                                 const std::vector<std::string>& features) const {
    VITERBI_ASSIGN_OR_RETURN(const Columns columns, Resolve(names, "--columns"));
    if (columns.size() != features.size()) {
      return Refuse(fmt::format("--columns gives {} columns, but the model takes {}",
                                columns.size(), features.size()));
    }
    if (head_.header.empty()) return columns;
    const NameIndex feature_index(features);
    std::map<size_t, size_t> by_name;
    bool in_order = true;
    for (size_t i = 0; i < columns.size(); ++i) {
      const Columns feature = feature_index.Find(head_.header[columns[i]]);
      if (feature.size() != 1) continue;
      by_name[feature[0]] = columns[i];
      in_order &= feature[0] == i;
    }
    if (in_order) return columns;
    if (by_name.size() < columns.size()) {
      return Refuse("--columns must follow the order of the model's features: " +
                    QuotedList(features));
    }
    Columns ordered;
    for (const auto& [feature, column] : by_name) ordered.push_back(column);
    return ordered;
  }

  absl::StatusOr<Columns> Named(const std::vector<std::string>& features) const {
    Columns columns;
    std::vector<std::string> absent;
    for (const std::string& feature : features) {
      const Columns found = header_.Find(feature);
      if (found.size() > 1) return Twice(feature, found);
      if (found.empty()) {
        absent.push_back(feature);
      } else {
        columns.push_back(found[0]);
      }
    }
    if (!absent.empty()) {
      return Refuse(fmt::format(
          "no column for the model's {}; {}. Choose columns with --columns, or do without a "
          "feature with --missing-features",
          QuotedList(absent), DescribeColumns(head_)));
    }
    if (std::set(columns.begin(), columns.end()).size() < columns.size()) {
      return Refuse("two features match one column; choose columns with --columns");
    }
    return columns;
  }

 private:
  static absl::Status Twice(const std::string& name, const Columns& found) {
    return Refuse(fmt::format("columns {} and {} are both called {}; choose by number",
                              found[0] + 1, found[1] + 1, Quoted(name)));
  }

  const TableHead& head_;
  const NameIndex header_;
};

// pandas' names for columns that have none.
bool IsNumbered(const std::vector<std::string>& header) {
  return std::ranges::all_of(header, [](auto& name) { return name.empty() || ParseIndex(name); });
}

}  // namespace

absl::StatusOr<Layout> ExpectedLayout(const v1::GetModelResponse& model,
                                      const InputOptions& options) {
  const std::vector<std::string> features(model.names().features().begin(),
                                          model.names().features().end());
  const NameIndex index(features);
  std::set<size_t> missing;
  for (const std::string& name : options.missing_features) {
    const Columns found = index.Find(name);
    if (found.size() != 1) {
      return Refuse(fmt::format("--missing-features: {} is not among the model's features ({})",
                                Quoted(name), features.empty() ? "none" : QuotedList(features)));
    }
    missing.insert(found[0]);
  }
  Layout layout;
  for (size_t i = 0; i < features.size(); ++i) {
    (missing.contains(i) ? layout.missing_features : layout.columns).push_back(features[i]);
  }
  if (features.empty()) layout.columns.resize(model.info().column_count());
  if (layout.columns.empty()) return Refuse("--missing-features leaves no feature to read");
  return layout;
}

absl::StatusOr<ColumnRoles> AssignColumns(const TableHead& head, const v1::GetModelResponse& model,
                                          const Symbols* symbols, const InputOptions& options,
                                          Layout& layout) {
  const Assigner assigner(head);
  ColumnRoles roles;
  // As with text and tokens, "symbol" stands for the observation, unless a column has that name.
  const bool carries_symbol = symbols != nullptr &&
                              options.carry == std::vector<std::string>{"symbol"} &&
                              NameIndex(head.header).Find("symbol").empty();
  if (!carries_symbol) {
    VITERBI_ASSIGN_OR_RETURN(roles.carried, assigner.Resolve(options.carry, "--carry"));
  }
  VITERBI_ASSIGN_OR_RETURN(roles.sequence,
                           assigner.ResolveOne(options.sequence_column, "--sequence-column"));
  VITERBI_ASSIGN_OR_RETURN(roles.constraint,
                           assigner.ResolveOne(options.constraint_column, "--constraint-column"));

  const bool has_features = !model.names().features().empty();
  absl::StatusOr<Columns> observed;
  bool by_name = has_features;
  if (!options.columns.empty()) {
    observed = assigner.Chosen(options.columns, layout.columns);
  } else if (has_features && !head.header.empty()) {
    observed = assigner.Named(layout.columns);
  } else if (model.info().emission() == "scores" && !model.names().states().empty()) {
    const std::vector<std::string> states(model.names().states().begin(),
                                          model.names().states().end());
    const NameIndex header(head.header);
    by_name = std::ranges::any_of(states, [&](auto& name) { return !header.Find(name).empty(); });
    observed = assigner.Named(states);
  }
  if (!observed.ok() && options.columns.empty() && (!by_name || IsNumbered(head.header))) {
    observed = PickUnnamedColumns(head, symbols, roles, layout.columns.size());
  }
  VITERBI_ASSIGN_OR_RETURN(roles.observed, std::move(observed));

  for (size_t i = 0; i < roles.observed.size() && !has_features; ++i) {
    layout.columns[i] = ColumnName(head, roles.observed[i]);
  }
  for (const size_t column : roles.carried) layout.carried.push_back(ColumnName(head, column));
  if (carries_symbol) {
    roles.carried = roles.observed;
    layout.carried = options.carry;
  }
  return roles;
}

}  // namespace viterbi::cli
