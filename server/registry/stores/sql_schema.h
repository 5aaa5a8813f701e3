#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "server/registry/stores/connection_pool.h"

namespace viterbi::registry {

// Creates the tables if there are none, and refuses those of a newer release.
absl::Status PrepareSchema(ConnectionPool& pool);

// A column of the one row of viterbi_store.
absl::StatusOr<int64_t> ReadCounter(Connection& connection, const char* column);

}  // namespace viterbi::registry
