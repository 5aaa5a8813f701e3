#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/input/columns.h"

namespace viterbi::cli {

// With no names to go by: the columns that have no other role, less those that cannot be meant.
// Fails unless that leaves `wanted` of them. `symbols` is null if the observations are numbers.
absl::StatusOr<std::vector<size_t>> PickUnnamedColumns(const TableHead& head,
                                                       const Symbols* symbols,
                                                       const ColumnRoles& roles, size_t wanted);

}  // namespace viterbi::cli
