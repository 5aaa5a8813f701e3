#include <endian.h>
#include <libpq-fe.h>
#include <poll.h>

#include <cstring>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "server/base/status.h"
#include "server/registry/stores/database.h"
#include "server/registry/stores/store.h"

namespace viterbi::registry {
namespace {

// A database that says nothing for this long counts as down.
constexpr int kSilenceTimeoutMs = 5000;

constexpr Oid kByteaType = 17;
constexpr Oid kBigintType = 20;
constexpr Oid kTextType = 25;
constexpr int kBinaryFormat = 1;

struct Closer {
  void operator()(PGconn* connection) const { PQfinish(connection); }
  void operator()(PGresult* result) const { PQclear(result); }
  void operator()(PQconninfoOption* options) const { PQconninfoFree(options); }
};
using Result = std::unique_ptr<PGresult, Closer>;

std::string FirstLine(const char* message) { return {message, std::strcspn(message, "\n")}; }

absl::Status FailureOf(const PGresult* result) {
  const char* const state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
  const std::string_view code = state == nullptr ? "" : state;
  const std::string cause = FirstLine(PQresultErrorMessage(result));
  if (code == "53100") return StoreFull(cause);
  if (code == "XX001" || code == "XX002") return StoreDamaged(cause);
  return StoreUnavailable(cause);
}

SqlRows ReadRows(const PGresult* result) {
  SqlRows rows(PQntuples(result), SqlRow(PQnfields(result)));
  for (int row = 0; row < PQntuples(result); ++row) {
    for (int column = 0; column < PQnfields(result); ++column) {
      SqlValue& value = rows[row][column];
      const char* const bytes = PQgetvalue(result, row, column);
      const size_t size = PQgetlength(result, row, column);
      if (PQftype(result, column) == kBigintType && size == sizeof value.number) {
        std::memcpy(&value.number, bytes, size);
        value.number = static_cast<int64_t>(be64toh(value.number));
      } else {
        value.bytes.assign(bytes, size);
      }
    }
  }
  return rows;
}

// Uses libpq without blocking, since a blocking call to a frozen or cut-off server never returns.
class PostgresConnection : public Connection {
 public:
  absl::Status Open(const std::string& url) {
    // What the URL says overrides what comes before it.
    const char* const keys[] = {"connect_timeout", "application_name", "dbname", nullptr};
    const char* const values[] = {"3", "viterbi-server", url.c_str(), nullptr};
    connection_.reset(PQconnectdbParams(keys, values, /*expand_dbname=*/1));
    if (PQstatus(get()) != CONNECTION_OK || PQsetnonblocking(get(), 1) != 0) return Lost();
    PQsetNoticeProcessor(
        get(), [](void* /*argument*/, const char* /*notice*/) {}, nullptr);
    return absl::OkStatus();
  }

  absl::StatusOr<SqlRows> Query(const std::string& sql,
                                const std::vector<SqlParameter>& parameters) override {
    VITERBI_RETURN_IF_ERROR(Send(sql, parameters));
    Result last;
    while (true) {
      while (PQisBusy(get()) != 0) VITERBI_RETURN_IF_ERROR(Wait(POLLIN));
      Result next(PQgetResult(get()));
      if (next == nullptr) break;
      const ExecStatusType status = PQresultStatus(next.get());
      if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK) return FailureOf(next.get());
      last = std::move(next);
    }
    if (last == nullptr) return Lost();
    return ReadRows(last.get());
  }

  absl::Status BeginWriting() override {
    VITERBI_RETURN_IF_ERROR(Query("BEGIN ISOLATION LEVEL READ COMMITTED", {}).status());
    // A replica that freezes must not keep the lock, a caller that has given up must not wait for
    // it, and a database tuned to lose its last commits must not lose these.
    VITERBI_RETURN_IF_ERROR(
        Query("SELECT set_config('idle_in_transaction_session_timeout', '10s', true),"
              " set_config('lock_timeout', '4s', true), set_config('synchronous_commit',"
              " replace(current_setting('synchronous_commit'), 'off', 'on'), true)",
              {})
            .status());
    return Query("SELECT pg_advisory_xact_lock(hashtext('viterbi_store'))", {}).status();
  }

  bool IsOpen() override {
    // An idle connection has nothing to read, but for the server's farewell.
    pollfd socket{PQsocket(get()), POLLIN, 0};
    return PQstatus(get()) == CONNECTION_OK && poll(&socket, 1, 0) == 0;
  }

 private:
  PGconn* get() const { return connection_.get(); }
  absl::Status Lost() const { return StoreUnavailable(FirstLine(PQerrorMessage(get()))); }

  absl::Status Send(const std::string& sql, const std::vector<SqlParameter>& parameters) {
    const size_t count = parameters.size();
    std::vector<uint64_t> numbers(count);
    std::vector<Oid> types(count);
    std::vector<const char*> values(count);
    std::vector<int> lengths(count);
    for (size_t i = 0; i < count; ++i) {
      std::string_view bytes;
      if (const auto* number = std::get_if<int64_t>(&parameters[i])) {
        numbers[i] = htobe64(*number);
        bytes = {reinterpret_cast<const char*>(&numbers[i]), sizeof numbers[i]};
        types[i] = kBigintType;
      } else if (const auto* text = std::get_if<std::string_view>(&parameters[i])) {
        bytes = *text;
        types[i] = kTextType;
      } else {
        bytes = std::get<Blob>(parameters[i]).bytes;
        types[i] = kByteaType;
      }
      // A null pointer would send NULL.
      values[i] = bytes.empty() ? "" : bytes.data();
      lengths[i] = static_cast<int>(bytes.size());
    }
    const std::vector<int> formats(count, kBinaryFormat);
    if (PQsendQueryParams(get(), sql.c_str(), static_cast<int>(count), types.data(), values.data(),
                          lengths.data(), formats.data(), kBinaryFormat) == 0) {
      return Lost();
    }
    int unsent = 0;
    while ((unsent = PQflush(get())) > 0) VITERBI_RETURN_IF_ERROR(Wait(POLLIN | POLLOUT));
    return unsent == 0 ? absl::OkStatus() : Lost();
  }

  absl::Status Wait(short events) {
    pollfd socket{PQsocket(get()), events, 0};
    if (poll(&socket, 1, kSilenceTimeoutMs) == 0) {
      return StoreUnavailable(absl::StrCat("no answer in ", kSilenceTimeoutMs / 1000, " s"));
    }
    return PQconsumeInput(get()) == 1 ? absl::OkStatus() : Lost();
  }

  std::unique_ptr<PGconn, Closer> connection_;
};

}  // namespace

absl::StatusOr<Database> PostgresDatabase(const std::string& url) {
  // libpq's own message for a bad URL quotes it, password and all, so none is asked for.
  const std::unique_ptr<PQconninfoOption, Closer> options(PQconninfoParse(url.c_str(), nullptr));
  std::map<std::string, std::string> parts;
  bool misread = options == nullptr;
  for (const auto* option = options.get(); option != nullptr && option->keyword != nullptr;
       ++option) {
    if (option->val == nullptr) continue;
    const std::string keyword = option->keyword;
    parts[keyword] = option->val;
    // A bare '@' or '/' in a password spills the rest of it into parts that errors do quote.
    const bool may_hold_at = keyword == "user" || absl::StrContains(keyword, "password");
    misread = misread || (!may_hold_at && absl::StrContains(option->val, '@'));
  }
  // With no '@' at all, the password is taken for the port.
  misread = misread || parts["port"].find_first_not_of("0123456789,") != std::string::npos;
  if (misread) {
    return absl::InvalidArgumentError(
        "--store is not a valid URL of the form postgresql://USER:PASSWORD@HOST:PORT/DATABASE; "
        "percent-encode any @, /, ? or % in the password, or pass it as PGPASSWORD");
  }
  return Database{
      .description = absl::StrCat("postgresql://", parts["host"], parts["port"].empty() ? "" : ":",
                                  parts["port"], "/", parts["dbname"]),
      .text_type = R"(TEXT COLLATE "C")",
      .blob_type = "BYTEA",
      .find_table = "SELECT 1 FROM pg_class WHERE relname = $1 AND pg_table_is_visible(oid)",
      .connect = [url]() -> absl::StatusOr<std::unique_ptr<Connection>> {
        auto connection = std::make_unique<PostgresConnection>();
        VITERBI_RETURN_IF_ERROR(connection->Open(url));
        return connection;
      }};
}

}  // namespace viterbi::registry
