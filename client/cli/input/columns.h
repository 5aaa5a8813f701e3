#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/input/options.h"
#include "client/cli/input/reader.h"
#include "client/cli/input/symbols.h"
#include "client/cli/input/table_head.h"
#include "viterbi/v1/model_service.pb.h"

namespace viterbi::cli {

// The `columns` and `missing_features` that a file is to supply. Without features the columns'
// names are empty.
absl::StatusOr<Layout> ExpectedLayout(const v1::GetModelResponse& model,
                                      const InputOptions& options);

// What each of a table's columns is for, as indices from 0.
struct ColumnRoles {
  // In the model's order.
  std::vector<size_t> observed;
  std::vector<size_t> carried;
  std::optional<size_t> sequence;
  std::optional<size_t> constraint;
};

// Matches a table's columns to `layout`, which comes from ExpectedLayout, and completes that.
// `symbols` is null if the observations are numbers.
absl::StatusOr<ColumnRoles> AssignColumns(const TableHead& head, const v1::GetModelResponse& model,
                                          const Symbols* symbols, const InputOptions& options,
                                          Layout& layout);

}  // namespace viterbi::cli
