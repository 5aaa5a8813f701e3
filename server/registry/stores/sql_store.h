#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "server/registry/stores/database.h"
#include "server/registry/stores/store.h"

namespace viterbi::registry {

// Creates the tables if there are none, and refuses those of a newer release. Several processes may
// share one database.
absl::StatusOr<std::unique_ptr<Store>> OpenSqlStore(Database database);

}  // namespace viterbi::registry
