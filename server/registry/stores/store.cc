#include "server/registry/stores/store.h"

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "server/convert/status.h"
#include "server/registry/stores/database.h"

namespace viterbi::registry {

absl::StatusOr<std::unique_ptr<Store>> OpenStore(const std::string& location, MemoryMeter* meter) {
  if (location == "memory") return MakeMemoryStore(meter);
  if (location.starts_with("postgresql://") || location.starts_with("postgres://")) {
    VITERBI_ASSIGN_OR_RETURN(Database database, PostgresDatabase(location));
    return OpenSqlStore(std::move(database));
  }
  // A mistyped URL must neither become a file's name nor be echoed, since it may hold a password.
  if (location.empty() || absl::StrContains(location, ":/") || absl::StrContains(location, "=")) {
    return absl::InvalidArgumentError(
        R"(--store must be "memory", a postgresql:// URL, or a file's path without ":/" or "=")");
  }
  return OpenSqlStore(SqliteDatabase(location));
}

absl::Status ModelNotFound(const ModelKey& key) {
  std::string message = "there is no model " + convert::Quoted(key.name);
  if (key.version) absl::StrAppendFormat(&message, " of version %d", *key.version);
  if (!key.digest.empty()) message += " with digest " + convert::Quoted(key.digest);
  return WithReason(absl::NotFoundError(message), "MODEL_NOT_FOUND");
}

absl::Status TooManyModels(int64_t max_models) {
  return WithReason(
      absl::ResourceExhaustedError(absl::StrFormat(
          "the store holds its limit of %d model versions (--max-models); delete some",
          max_models)),
      "TOO_MANY_MODELS");
}

absl::Status StoreUnavailable(const std::string& cause) {
  return WithReason(absl::UnavailableError("the model store is unavailable: " + cause),
                    "STORE_UNAVAILABLE");
}

absl::Status StoreFull(const std::string& cause) {
  return WithReason(
      absl::ResourceExhaustedError("the model store has no room, and is unchanged: " + cause),
      "STORE_FULL");
}

absl::Status StoreDamaged(const std::string& cause) {
  return WithReason(absl::DataLossError("the model store is damaged: " + cause), "STORE_DAMAGED");
}

}  // namespace viterbi::registry
