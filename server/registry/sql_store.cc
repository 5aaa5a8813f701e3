#include "server/registry/sql_store.h"

#include <chrono>
#include <mutex>
#include <type_traits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "server/convert/digest.h"
#include "server/convert/status.h"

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

constexpr size_t kPartBytes = size_t{1} << 20;
constexpr size_t kMaxIdleConnections = 4;
constexpr auto kSlowConnection = std::chrono::seconds(1);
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

absl::Status Run(Connection& connection, const std::string& sql,
                 const std::vector<SqlParameter>& parameters = {}) {
  return connection.Query(sql, parameters).status();
}

absl::StatusOr<int64_t> ReadCounter(Connection& connection, const char* column) {
  VITERBI_ASSIGN_OR_RETURN(
      const SqlRows rows,
      connection.Query(absl::StrCat("SELECT ", column, " FROM viterbi_store"), {}));
  if (rows.size() != 1) return StoreDamaged("the table viterbi_store must have one row");
  return rows[0][0].number;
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
  VITERBI_RETURN_IF_ERROR(
      Run(connection,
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
      Run(connection, "INSERT INTO viterbi_versions VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)",
          {info.name(), info.version(), info.digest(), created, int64_t{info.state_count()},
           info.emission(), int64_t{info.column_count()}, int64_t{info.symbol_count()},
           static_cast<int64_t>(content.size())}));
  for (int64_t part = 0; !content.empty(); ++part) {
    const std::string_view bytes = content.substr(0, kPartBytes);
    const std::string checksum = convert::Sha256(bytes);
    VITERBI_RETURN_IF_ERROR(Run(connection, "INSERT INTO viterbi_parts VALUES ($1, $2, $3, $4, $5)",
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
  explicit SqlStore(Database database) : database_(std::move(database)) {}

  absl::Status Prepare() {
    // Reading first lets a server start on a full disk, or during another's long registration.
    absl::StatusOr<int64_t> version =
        WithConnection([&](Connection& connection) { return ReadSchemaVersion(connection); });
    if (version.ok() && *version == 0) {
      version = InTransaction([&](Connection& connection) { return CreateSchema(connection); });
    }
    VITERBI_RETURN_IF_ERROR(version.status());
    if (*version == kSchemaVersion) return absl::OkStatus();
    return absl::FailedPreconditionError(
        absl::StrFormat("the model store has schema version %d, and this release knows only %d; "
                        "run a newer release",
                        *version, kSchemaVersion));
  }

  absl::StatusOr<v1::RegisterModelResponse> Put(v1::ModelInfo info, std::string content,
                                                int64_t max_models) override {
    return InTransaction(
        [&](Connection& connection) { return PutVersion(connection, info, content, max_models); });
  }

  absl::StatusOr<StoredVersion> Find(const ModelKey& key) override {
    return WithConnection([&](Connection& connection) { return FindVersion(connection, key); });
  }

  absl::StatusOr<std::shared_ptr<const std::string>> Read(const StoredVersion& version) override {
    auto content = std::make_shared<std::string>();
    content->reserve(std::min<size_t>(version.bytes, INT32_MAX));
    return WithConnection(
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
    return InTransaction([&](Connection& connection) -> absl::StatusOr<int64_t> {
      VITERBI_ASSIGN_OR_RETURN(
          const SqlRows deleted,
          connection.Query("DELETE FROM viterbi_versions" + which + " RETURNING version", range));
      if (deleted.empty()) return 0;
      VITERBI_RETURN_IF_ERROR(Run(connection, "DELETE FROM viterbi_parts" + which, range));
      VITERBI_RETURN_IF_ERROR(RecordChange(connection, name, -std::ssize(deleted)).status());
      return std::ssize(deleted);
    });
  }

  absl::StatusOr<Changes> ChangesAfter(int64_t revision) override {
    // Writers take turns, so no change can commit under a revision that has already been seen.
    return WithConnection([&](Connection& connection) -> absl::StatusOr<Changes> {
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

  std::string description() const override { return database_.description; }

 private:
  // A connection on which anything but a search has failed is closed, whatever state it is in.
  template <typename Work>
  std::invoke_result_t<Work, Connection&> WithConnection(Work work) {
    VITERBI_ASSIGN_OR_RETURN(std::unique_ptr<Connection> connection, TakeConnection());
    auto result = work(*connection);
    const std::lock_guard lock(idle_mutex_);
    if (absl::IsUnavailable(result.status())) {
      // After a failover the others would each hang in turn.
      idle_.clear();
    } else if ((result.ok() || absl::IsNotFound(result.status())) &&
               idle_.size() < kMaxIdleConnections) {
      idle_.push_back(std::move(connection));
    }
    return result;
  }

  // `work` must not fail with NOT_FOUND.
  template <typename Work>
  std::invoke_result_t<Work, Connection&> InTransaction(Work work) {
    return WithConnection([&](Connection& connection) -> std::invoke_result_t<Work, Connection&> {
      VITERBI_RETURN_IF_ERROR(connection.BeginWriting());
      auto result = work(connection);
      if (result.ok()) VITERBI_RETURN_IF_ERROR(Run(connection, "COMMIT"));
      return result;
    });
  }

  absl::StatusOr<std::unique_ptr<Connection>> TakeConnection() {
    for (const std::lock_guard lock(idle_mutex_); !idle_.empty();) {
      std::unique_ptr<Connection> connection = std::move(idle_.back());
      idle_.pop_back();
      if (connection->IsOpen()) return connection;
    }
    return Connect();
  }

  // A database that is frozen or cut off makes each attempt wait for its timeout. Only one caller
  // at a time does so, or a queue of them would take minutes to fail.
  absl::StatusOr<std::unique_ptr<Connection>> Connect() {
    std::unique_lock lock(connect_mutex_);
    if (!slow_failure_.ok() && connecting_ > 0) return slow_failure_;
    ++connecting_;
    lock.unlock();
    const auto start = std::chrono::steady_clock::now();
    auto connection = database_.connect();
    const bool slow = std::chrono::steady_clock::now() - start >= kSlowConnection;
    lock.lock();
    --connecting_;
    slow_failure_ = slow ? connection.status() : absl::OkStatus();
    return connection;
  }

  // 0 if there are no tables.
  absl::StatusOr<int64_t> ReadSchemaVersion(Connection& connection) const {
    VITERBI_ASSIGN_OR_RETURN(const SqlRows tables,
                             connection.Query(database_.find_table, {"viterbi_store"}));
    return tables.empty() ? 0 : ReadCounter(connection, "schema_version");
  }

  absl::StatusOr<int64_t> CreateSchema(Connection& connection) const {
    // Another replica may have been quicker.
    VITERBI_ASSIGN_OR_RETURN(const int64_t version, ReadSchemaVersion(connection));
    if (version != 0) return version;
    for (const char* statement : kSchema) {
      VITERBI_RETURN_IF_ERROR(
          Run(connection, absl::StrReplaceAll(statement, {{"{text}", database_.text_type},
                                                          {"{blob}", database_.blob_type}})));
    }
    VITERBI_RETURN_IF_ERROR(
        Run(connection, "INSERT INTO viterbi_store VALUES ($1, 0, 0)", {kSchemaVersion}));
    return kSchemaVersion;
  }

  absl::StatusOr<std::vector<v1::ModelInfo>> List(const char* condition,
                                                  const std::vector<SqlParameter>& parameters) {
    VITERBI_ASSIGN_OR_RETURN(const SqlRows rows, WithConnection([&](Connection& connection) {
                               return connection.Query(absl::StrCat(kSelectVersions, condition),
                                                       parameters);
                             }));
    std::vector<v1::ModelInfo> list;
    list.reserve(rows.size());
    for (const SqlRow& row : rows) list.push_back(ToVersion(row).info);
    return list;
  }

  const Database database_;
  std::mutex idle_mutex_;  // Guards idle_.
  std::vector<std::unique_ptr<Connection>> idle_;
  std::mutex connect_mutex_;  // Guards the rest.
  int connecting_ = 0;
  // How the last attempt to connect failed, if it was slow to.
  absl::Status slow_failure_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Store>> OpenSqlStore(Database database) {
  auto store = std::make_unique<SqlStore>(std::move(database));
  const absl::Status status = store->Prepare();
  if (status.ok()) return store;
  return absl::Status(status.code(), absl::StrCat(store->description(), ": ", status.message()));
}

}  // namespace viterbi::registry
