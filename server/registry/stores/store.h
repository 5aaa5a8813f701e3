#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/base/memory.h"
#include "server/registry/loaded_model.h"
#include "viterbi/v1/model_service.pb.h"

namespace viterbi::registry {

struct StoredVersion {
  v1::ModelInfo info;
  // The size of its content.
  size_t bytes = 0;
};

struct Changes {
  // Grows with every change to the store.
  int64_t revision = 0;
  std::vector<std::string> names;
};

// Keeps numbered versions of opaque content under names, which the caller has checked. Any number
// of threads may call it, and any call may block. Any may fail with STORE_UNAVAILABLE, STORE_FULL
// or STORE_DAMAGED. A change happens whole or not at all.
class Store {
 public:
  virtual ~Store() = default;

  // Adds `content` under the next number that info.name() has never had, and returns once it is
  // durable. If the latest version is intact and has info.digest(), returns that one instead.
  // TOO_MANY_MODELS if the store already holds `max_models` versions.
  virtual absl::StatusOr<v1::RegisterModelResponse> Put(v1::ModelInfo info, std::string content,
                                                        int64_t max_models) = 0;

  // The newest version that `key` allows. MODEL_NOT_FOUND if there is none.
  virtual absl::StatusOr<StoredVersion> Find(const ModelKey& key) = 0;

  // Exactly what was put. MODEL_NOT_FOUND if it has been deleted since Find.
  virtual absl::StatusOr<std::shared_ptr<const std::string>> Read(const StoredVersion& version) = 0;

  // The latest version of each name that follows `after`, in byte order.
  virtual absl::StatusOr<std::vector<v1::ModelInfo>> ListLatest(const std::string& after,
                                                                int64_t limit) = 0;
  // Oldest first.
  virtual absl::StatusOr<std::vector<v1::ModelInfo>> ListVersions(const std::string& name,
                                                                  int64_t after, int64_t limit) = 0;

  // Returns how many versions it deleted.
  virtual absl::StatusOr<int64_t> Delete(const std::string& name,
                                         std::optional<int64_t> version) = 0;

  // The names that any process has changed after `revision`. Cheap if there are none.
  virtual absl::StatusOr<Changes> ChangesAfter(int64_t revision) = 0;

  // Holds no password.
  virtual std::string description() const = 0;
};

// `location` is the value of --store. The memory store counts its content against `meter`.
absl::StatusOr<std::unique_ptr<Store>> OpenStore(const std::string& location, MemoryMeter* meter);

// Not SQLite's ":memory:", which one connection owns: the pool closes a connection after any
// failure, a registration would block every look-up, and its pages would lie outside the budget.
std::unique_ptr<Store> MakeMemoryStore(MemoryMeter* meter);

// The failures that stores share.
absl::Status ModelNotFound(const ModelKey& key);
absl::Status TooManyModels(int64_t max_models);
absl::Status StoreUnavailable(const std::string& cause);
absl::Status StoreFull(const std::string& cause);
absl::Status StoreDamaged(const std::string& cause);

}  // namespace viterbi::registry
