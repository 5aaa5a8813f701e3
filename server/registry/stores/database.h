#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "server/registry/stores/store.h"

namespace viterbi::registry {

struct Blob {
  std::string_view bytes;
};
using SqlParameter = std::variant<int64_t, std::string_view, Blob>;

// A 64-bit integer, or text or a blob.
struct SqlValue {
  int64_t number = 0;
  std::string bytes;
};
using SqlRow = std::vector<SqlValue>;
using SqlRows = std::vector<SqlRow>;

// Use from one thread at a time. Failures are those of a Store. Destroying it rolls back.
class Connection {
 public:
  virtual ~Connection() = default;

  // Runs one statement, whose parameters are written $1, $2 and so on.
  virtual absl::StatusOr<SqlRows> Query(const std::string& sql,
                                        const std::vector<SqlParameter>& parameters) = 0;

  // The same, for one that returns no rows.
  absl::Status Run(const std::string& sql, const std::vector<SqlParameter>& parameters = {}) {
    return Query(sql, parameters).status();
  }

  // Starts a transaction that excludes every other writer, and whose COMMIT is durable.
  virtual absl::Status BeginWriting() = 0;

  // False if the other end has hung up since the last query.
  virtual bool IsOpen() = 0;
};

// All that differs between SQL databases.
struct Database {
  // Holds no password.
  std::string description;
  // The column types for text that sorts by its bytes, and for a blob.
  const char* text_type;
  const char* blob_type;
  // Returns a row if the table named $1 exists.
  const char* find_table;
  std::function<absl::StatusOr<std::unique_ptr<Connection>>()> connect;
};

Database SqliteDatabase(const std::string& path);
absl::StatusOr<Database> PostgresDatabase(const std::string& url);

// Creates the tables if there are none, and refuses those of a newer release. Several processes may
// share one database.
absl::StatusOr<std::unique_ptr<Store>> OpenSqlStore(Database database);

}  // namespace viterbi::registry
