#include "server/registry/stores/sql_schema.h"

#include <functional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "server/registry/stores/store.h"

namespace viterbi::registry {
namespace {

// tests/registry/fixtures holds a store of each schema version, all of which must keep opening.
constexpr int64_t kSchemaVersion = 1;

// A name's row outlives its versions, so that their numbers are not used again. Content lies apart
// and in parts, which keeps lists quick, statements short and damage local.
constexpr const char* kSchema[] = {
    "CREATE TABLE viterbi_store (schema_version BIGINT NOT NULL, revision BIGINT NOT NULL,"
    " version_count BIGINT NOT NULL)",
    "CREATE TABLE viterbi_names (name {text} PRIMARY KEY, last_version BIGINT NOT NULL,"
    " revision BIGINT NOT NULL)",
    "CREATE INDEX viterbi_names_by_revision ON viterbi_names (revision)",
    "CREATE TABLE viterbi_versions (name {text} NOT NULL, version BIGINT NOT NULL,"
    " digest {text} NOT NULL, created_microseconds BIGINT NOT NULL, state_count BIGINT NOT NULL,"
    " emission {text} NOT NULL, column_count BIGINT NOT NULL, symbol_count BIGINT NOT NULL,"
    " bytes BIGINT NOT NULL, PRIMARY KEY (name, version))",
    "CREATE TABLE viterbi_parts (name {text} NOT NULL, version BIGINT NOT NULL,"
    " part BIGINT NOT NULL, sha256 {blob} NOT NULL, content {blob} NOT NULL,"
    " PRIMARY KEY (name, version, part))",
};

// 0 if there are no tables.
absl::StatusOr<int64_t> ReadSchemaVersion(const Database& database, Connection& connection) {
  VITERBI_ASSIGN_OR_RETURN(const SqlRows tables,
                           connection.Query(database.find_table, {"viterbi_store"}));
  return tables.empty() ? 0 : ReadCounter(connection, "schema_version");
}

absl::StatusOr<int64_t> CreateSchema(const Database& database, Connection& connection) {
  // Another replica may have been quicker.
  VITERBI_ASSIGN_OR_RETURN(const int64_t version, ReadSchemaVersion(database, connection));
  if (version != 0) return version;
  for (const char* statement : kSchema) {
    VITERBI_RETURN_IF_ERROR(connection.Run(absl::StrReplaceAll(
        statement, {{"{text}", database.text_type}, {"{blob}", database.blob_type}})));
  }
  VITERBI_RETURN_IF_ERROR(
      connection.Run("INSERT INTO viterbi_store VALUES ($1, 0, 0)", {kSchemaVersion}));
  return kSchemaVersion;
}

}  // namespace

absl::Status PrepareSchema(ConnectionPool& pool) {
  // Reading first lets a server start on a full disk, or during another's long registration.
  VITERBI_ASSIGN_OR_RETURN(int64_t version,
                           pool.Use(std::bind_front(ReadSchemaVersion, pool.database())));
  if (version == 0) {
    VITERBI_ASSIGN_OR_RETURN(version,
                             pool.UseToWrite(std::bind_front(CreateSchema, pool.database())));
  }
  if (version == kSchemaVersion) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrFormat("the model store has schema version %d, and this release knows only %d; "
                      "run a newer release",
                      version, kSchemaVersion));
}

absl::StatusOr<int64_t> ReadCounter(Connection& connection, const char* column) {
  VITERBI_ASSIGN_OR_RETURN(
      const SqlRows rows,
      connection.Query(absl::StrCat("SELECT ", column, " FROM viterbi_store"), {}));
  if (rows.size() != 1) return StoreDamaged("the table viterbi_store must have one row");
  return rows[0][0].number;
}

}  // namespace viterbi::registry
