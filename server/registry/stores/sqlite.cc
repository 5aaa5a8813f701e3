#include <sqlite3.h>

#include <cerrno>
#include <filesystem>
#include <system_error>

#include "absl/container/flat_hash_map.h"
#include "server/base/status.h"
#include "server/registry/stores/database.h"
#include "server/registry/stores/store.h"

namespace viterbi::registry {
namespace {

// How long to wait for another process's write.
constexpr int kBusyTimeoutMs = 10'000;

class SqliteConnection : public Connection {
 public:
  absl::Status Open(const std::string& path) {
    sqlite3* database = nullptr;
    const int code =
        sqlite3_open_v2(path.c_str(), &database,
                        SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
    database_.reset(database);
    if (code != SQLITE_OK) return Failure();
    sqlite3_busy_timeout(database, kBusyTimeoutMs);
    // With a write-ahead log, misses are served during a long registration. FULL syncs the log at
    // each commit. The container's root is read-only, so nothing may go to a temporary file.
    const char* const settings =
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY;"
        "PRAGMA journal_size_limit = 16777216; PRAGMA cache_size = -1024;"
        "PRAGMA cell_size_check = ON; PRAGMA secure_delete = OFF";
    return sqlite3_exec(database, settings, nullptr, nullptr, nullptr) == SQLITE_OK
               ? absl::OkStatus()
               : Failure();
  }

  absl::StatusOr<SqlRows> Query(const std::string& sql,
                                const std::vector<SqlParameter>& parameters) override {
    Statement& statement = statements_[sql];
    if (statement == nullptr) {
      sqlite3_stmt* prepared = nullptr;
      if (sqlite3_prepare_v2(database_.get(), sql.c_str(), -1, &prepared, nullptr) != SQLITE_OK) {
        return Failure();
      }
      statement.reset(prepared);
    }
    for (size_t i = 0; i < parameters.size(); ++i) {
      Bind(statement.get(), "$" + std::to_string(i + 1), parameters[i]);
    }
    SqlRows rows;
    int code = SQLITE_OK;
    while ((code = sqlite3_step(statement.get())) == SQLITE_ROW) {
      rows.push_back(ReadRow(statement.get()));
    }
    const absl::Status status = code == SQLITE_DONE ? absl::OkStatus() : Failure();
    sqlite3_reset(statement.get());
    sqlite3_clear_bindings(statement.get());
    VITERBI_RETURN_IF_ERROR(status);
    return rows;
  }

  absl::Status BeginWriting() override { return Run("BEGIN IMMEDIATE"); }

  bool IsOpen() override { return true; }

 private:
  struct Closer {
    void operator()(sqlite3* database) const { sqlite3_close(database); }
    void operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }
  };
  using Statement = std::unique_ptr<sqlite3_stmt, Closer>;

  static void Bind(sqlite3_stmt* statement, const std::string& name, const SqlParameter& value) {
    const int index = sqlite3_bind_parameter_index(statement, name.c_str());
    // A null pointer would bind NULL.
    const auto data = [](std::string_view bytes) { return bytes.empty() ? "" : bytes.data(); };
    if (const auto* number = std::get_if<int64_t>(&value)) {
      sqlite3_bind_int64(statement, index, *number);
    } else if (const auto* text = std::get_if<std::string_view>(&value)) {
      sqlite3_bind_text64(statement, index, data(*text), text->size(), SQLITE_STATIC, SQLITE_UTF8);
    } else {
      const std::string_view bytes = std::get<Blob>(value).bytes;
      sqlite3_bind_blob64(statement, index, data(bytes), bytes.size(), SQLITE_STATIC);
    }
  }

  static SqlRow ReadRow(sqlite3_stmt* statement) {
    SqlRow row(sqlite3_column_count(statement));
    for (int column = 0; column < std::ssize(row); ++column) {
      if (sqlite3_column_type(statement, column) == SQLITE_INTEGER) {
        row[column].number = sqlite3_column_int64(statement, column);
      } else if (const void* bytes = sqlite3_column_blob(statement, column)) {
        row[column].bytes.assign(static_cast<const char*>(bytes),
                                 sqlite3_column_bytes(statement, column));
      }
    }
    return row;
  }

  absl::Status Failure() const {
    const int code = sqlite3_errcode(database_.get());
    std::string cause = sqlite3_errmsg(database_.get());
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB) return StoreDamaged(cause);
    if (code == SQLITE_FULL) return StoreFull(cause);
    if (code == SQLITE_IOERR || code == SQLITE_CANTOPEN) {
      const int error = sqlite3_system_errno(database_.get());
      if (error != 0) cause += " (" + std::generic_category().message(error) + ")";
      if (error == ENOSPC || error == EDQUOT || error == EFBIG) return StoreFull(cause);
    }
    return StoreUnavailable(cause);
  }

  std::unique_ptr<sqlite3, Closer> database_;
  // By their text. Declared last, since they must go before the database closes.
  absl::flat_hash_map<std::string, Statement> statements_;
};

}  // namespace

Database SqliteDatabase(const std::string& path) {
  // To SQLite some relative names, such as ":memory:", mean a database that is not kept.
  const std::string absolute = std::filesystem::absolute(path).string();
  return {.description = absolute,
          .text_type = "TEXT",
          .blob_type = "BLOB",
          .find_table = "SELECT name FROM sqlite_master WHERE name = $1",
          .connect = [absolute]() -> absl::StatusOr<std::unique_ptr<Connection>> {
            auto connection = std::make_unique<SqliteConnection>();
            VITERBI_RETURN_IF_ERROR(connection->Open(absolute));
            return connection;
          }};
}

}  // namespace viterbi::registry
