#pragma once

#include <memory>
#include <mutex>
#include <type_traits>
#include <utility>
#include <vector>

#include "common/status_macros.h"
#include "server/registry/stores/database.h"

namespace viterbi::registry {

// Lends out connections to one database, and keeps a few between uses. Any number of threads may
// call it. `work` takes a Connection&, and returns an absl::StatusOr.
class ConnectionPool {
 public:
  explicit ConnectionPool(Database database) : database_(std::move(database)) {}

  template <typename Work>
  std::invoke_result_t<Work, Connection&> Use(Work work) {
    VITERBI_ASSIGN_OR_RETURN(std::unique_ptr<Connection> connection, Take());
    auto result = work(*connection);
    GiveBack(std::move(connection), result.status());
    return result;
  }

  // In a transaction, which a failure rolls back. `work` must not fail with NOT_FOUND.
  template <typename Work>
  std::invoke_result_t<Work, Connection&> UseToWrite(Work work) {
    return Use([&](Connection& connection) -> std::invoke_result_t<Work, Connection&> {
      VITERBI_RETURN_IF_ERROR(connection.BeginWriting());
      auto result = work(connection);
      if (result.ok()) VITERBI_RETURN_IF_ERROR(connection.Run("COMMIT"));
      return result;
    });
  }

  const Database& database() const { return database_; }

 private:
  absl::StatusOr<std::unique_ptr<Connection>> Take();
  absl::StatusOr<std::unique_ptr<Connection>> Connect();
  void GiveBack(std::unique_ptr<Connection> connection, const absl::Status& outcome);

  const Database database_;
  // Guards `idle_`.
  std::mutex idle_mutex_;
  std::vector<std::unique_ptr<Connection>> idle_;
  // Guards the rest.
  std::mutex connect_mutex_;
  int connecting_ = 0;
  // How the last attempt to connect failed, if it was slow to.
  absl::Status slow_failure_;
};

}  // namespace viterbi::registry
