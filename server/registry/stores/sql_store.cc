#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "server/convert/model/digest.h"
#include "server/convert/status.h"
#include "server/registry/stores/connection_pool.h"
#include "server/registry/stores/sql_schema.h"

namespace viterbi::registry {
namespace {

constexpr size_t kPartBytes = size_t{1} << 20;
constexpr int64_t kMicrosecondsPerSecond = 1'000'000;

constexpr char kSelectVersions[] =
    "SELECT name, version, digest, created_microseconds, state_count, emission, column_count,"
    " symbol_count, bytes FROM viterbi_versions AS v WHERE ";

StoredVersion ToVersion(const SqlRow& row) {
  StoredVersion version{{}, static_cast<size_t>(row[8].number)};
  v1::ModelInfo& info = version.info;
  info.set_name(row[0].bytes);
  info.set_version(row[1].number);
  info.set_digest(row[2].bytes);
  info.mutable_create_time()->set_seconds(row[3].number / kMicrosecondsPerSecond);
  info.mutable_create_time()->set_nanos(row[3].number % kMicrosecondsPerSecond * 1000);
  info.set_state_count(row[4].number);
  info.set_emission(row[5].bytes);
  info.set_column_count(row[6].number);
  info.set_symbol_count(row[7].number);
  return version;
}

absl::StatusOr<StoredVersion> FindVersion(Connection& connection, const ModelKey& key) {
  VITERBI_ASSIGN_OR_RETURN(
      const SqlRows rows,
      connection.Query(
          absl::StrCat(kSelectVersions,
                       "name = $1 AND version BETWEEN $2 AND $3"
                       " AND ($4 = '' OR digest = $4) ORDER BY version DESC LIMIT 1"),
          {key.name, key.version.value_or(0), key.version.value_or(INT64_MAX), key.digest}));
  if (rows.empty()) return ModelNotFound(key);
  return ToVersion(rows[0]);
}

// Checks each part, and appends it to `content` unless that is null.
absl::Status ReadParts(Connection& connection, const StoredVersion& version, std::string* content) {
  const v1::ModelInfo& info = version.info;
  for (size_t part = 0, bytes = 0; bytes < version.bytes; ++part) {
    const absl::StatusOr<SqlRows> rows = connection.Query(
        "SELECT sha256, content FROM viterbi_parts WHERE name = $1 AND version = $2 AND part = $3",
        {info.name(), info.version(), static_cast<int64_t>(part)});
    if (!rows.ok() && !absl::IsDataLoss(rows.status())) return rows.status();
    if (!rows.ok() || rows->empty() ||
        convert::Sha256(rows->front()[1].bytes) != rows->front()[0].bytes) {
      // It may only have been deleted meanwhile.
      VITERBI_RETURN_IF_ERROR(FindVersion(connection, {info.name(), info.version()}).status());
      return StoreDamaged(absl::StrFormat(
          "version %d of %s does not read back as it was written; register the model again, or "
          "restore a backup",
          info.version(), convert::Quoted(info.name())));
    }
    bytes += rows->front()[1].bytes.size();
    if (content != nullptr) *content += rows->front()[1].bytes;
  }
  return absl::OkStatus();
}

// Tells other processes that `name` has changed, and returns its highest version number so far.
absl::StatusOr<int64_t> RecordChange(Connection& connection, const std::string& name,
                                     int64_t added_versions) {
  VITERBI_RETURN_IF_ERROR(connection.Run(
      "UPDATE viterbi_store SET revision = revision + 1, version_count = version_count + $1",
      {added_versions}));
  VITERBI_ASSIGN_OR_RETURN(
      const SqlRows rows,
      connection.Query("INSERT INTO viterbi_names VALUES ($1, $2, (SELECT revision FROM"
                       " viterbi_store)) ON CONFLICT (name) DO UPDATE SET last_version ="
                       " viterbi_names.last_version + $2, revision = excluded.revision"
                       " RETURNING last_version",
                       {name, std::max<int64_t>(added_versions, 0)}));
  return rows.at(0)[0].number;
}

absl::Status InsertVersion(Connection& connection, const v1::ModelInfo& info,
                           std::string_view content) {
  const int64_t created =
      info.create_time().seconds() * kMicrosecondsPerSecond + info.create_time().nanos() / 1000;
  VITERBI_RETURN_IF_ERROR(
      connection.Run("INSERT INTO viterbi_versions VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)",
                     {info.name(), info.version(), info.digest(), created,
                      int64_t{info.state_count()}, info.emission(), int64_t{info.column_count()},
                      int64_t{info.symbol_count()}, static_cast<int64_t>(content.size())}));
  for (int64_t part = 0; !content.empty(); ++part) {
    const std::string_view bytes = content.substr(0, kPartBytes);
    const std::string checksum = convert::Sha256(bytes);
    VITERBI_RETURN_IF_ERROR(
        connection.Run("INSERT INTO viterbi_parts VALUES ($1, $2, $3, $4, $5)",
                       {info.name(), info.version(), part, Blob{checksum}, Blob{bytes}}));
    content.remove_prefix(bytes.size());
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::RegisterModelResponse> PutVersion(Connection& connection,
                                                     const v1::ModelInfo& info,
                                                     std::string_view content, int64_t max_models) {
  v1::RegisterModelResponse response;
  const absl::StatusOr<StoredVersion> latest = FindVersion(connection, {info.name()});
  if (!latest.ok() && !absl::IsNotFound(latest.status())) return latest.status();
  if (latest.ok() && latest->info.digest() == info.digest()) {
    const absl::Status intact = ReadParts(connection, *latest, nullptr);
    if (!absl::IsDataLoss(intact)) {
      VITERBI_RETURN_IF_ERROR(intact);
      *response.mutable_info() = latest->info;
      return response;
    }
  }
  VITERBI_ASSIGN_OR_RETURN(const int64_t count, ReadCounter(connection, "version_count"));
  if (count >= max_models) return TooManyModels(max_models);
  VITERBI_ASSIGN_OR_RETURN(const int64_t version, RecordChange(connection, info.name(), 1));
  *response.mutable_info() = info;
  response.mutable_info()->set_version(version);
  response.set_created(true);
  VITERBI_RETURN_IF_ERROR(InsertVersion(connection, response.info(), content));
  return response;
}

class SqlStore : public Store {
 public:
  explicit SqlStore(std::unique_ptr<ConnectionPool> pool) : pool_(std::move(pool)) {}

  absl::StatusOr<v1::RegisterModelResponse> Put(v1::ModelInfo info, std::string content,
                                                int64_t max_models) override {
    return pool_->UseToWrite(
        [&](Connection& connection) { return PutVersion(connection, info, content, max_models); });
  }

  absl::StatusOr<StoredVersion> Find(const ModelKey& key) override {
    return pool_->Use([&](Connection& connection) { return FindVersion(connection, key); });
  }

  absl::StatusOr<std::shared_ptr<const std::string>> Read(const StoredVersion& version) override {
    auto content = std::make_shared<std::string>();
    content->reserve(std::min<size_t>(version.bytes, INT32_MAX));
    return pool_->Use(
        [&](Connection& connection) -> absl::StatusOr<std::shared_ptr<const std::string>> {
          VITERBI_RETURN_IF_ERROR(ReadParts(connection, version, content.get()));
          return content;
        });
  }

  absl::StatusOr<std::vector<v1::ModelInfo>> ListLatest(const std::string& after,
                                                        int64_t limit) override {
    return List(
        "name > $1 AND version = (SELECT MAX(version) FROM viterbi_versions WHERE name = v.name)"
        " ORDER BY name LIMIT $2",
        {after, limit});
  }

  absl::StatusOr<std::vector<v1::ModelInfo>> ListVersions(const std::string& name, int64_t after,
                                                          int64_t limit) override {
    return List("name = $1 AND version > $2 ORDER BY version LIMIT $3", {name, after, limit});
  }

  absl::StatusOr<int64_t> Delete(const std::string& name, std::optional<int64_t> version) override {
    const std::string which = " WHERE name = $1 AND version BETWEEN $2 AND $3";
    const std::vector<SqlParameter> range = {name, version.value_or(0),
                                             version.value_or(INT64_MAX)};
    return pool_->UseToWrite([&](Connection& connection) -> absl::StatusOr<int64_t> {
      VITERBI_ASSIGN_OR_RETURN(
          const SqlRows deleted,
          connection.Query("DELETE FROM viterbi_versions" + which + " RETURNING version", range));
      if (deleted.empty()) return 0;
      VITERBI_RETURN_IF_ERROR(connection.Run("DELETE FROM viterbi_parts" + which, range));
      VITERBI_RETURN_IF_ERROR(RecordChange(connection, name, -std::ssize(deleted)).status());
      return std::ssize(deleted);
    });
  }

  absl::StatusOr<Changes> ChangesAfter(int64_t revision) override {
    // Writers take turns, so no change can commit under a revision that has already been seen.
    return pool_->Use([&](Connection& connection) -> absl::StatusOr<Changes> {
      Changes changes;
      VITERBI_ASSIGN_OR_RETURN(changes.revision, ReadCounter(connection, "revision"));
      if (changes.revision <= revision) return changes;
      VITERBI_ASSIGN_OR_RETURN(
          SqlRows rows,
          connection.Query("SELECT name FROM viterbi_names WHERE revision > $1", {revision}));
      for (SqlRow& row : rows) changes.names.push_back(std::move(row[0].bytes));
      return changes;
    });
  }

  std::string description() const override { return pool_->database().description; }

 private:
  absl::StatusOr<std::vector<v1::ModelInfo>> List(const char* condition,
                                                  const std::vector<SqlParameter>& parameters) {
    VITERBI_ASSIGN_OR_RETURN(const SqlRows rows, pool_->Use([&](Connection& connection) {
      return connection.Query(absl::StrCat(kSelectVersions, condition), parameters);
    }));
    std::vector<v1::ModelInfo> list;
    list.reserve(rows.size());
    for (const SqlRow& row : rows) list.push_back(ToVersion(row).info);
    return list;
  }

  const std::unique_ptr<ConnectionPool> pool_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Store>> OpenSqlStore(Database database) {
  auto pool = std::make_unique<ConnectionPool>(std::move(database));
  const absl::Status status = PrepareSchema(*pool);
  if (status.ok()) return std::make_unique<SqlStore>(std::move(pool));
  return absl::Status(status.code(),
                      absl::StrCat(pool->database().description, ": ", status.message()));
}

}  // namespace viterbi::registry
