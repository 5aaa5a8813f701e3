#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "server/registry/model_cache.h"
#include "server/registry/registry.h"
#include "server/registry/stores/store.h"

namespace viterbi::registry {

// A mutex for each key, so that one who waits for the store delays only those with the same key.
template <typename Key>
class KeyedMutex {
 public:
  // Holds the key until the result is destroyed.
  [[nodiscard]] auto Lock(Key key) {
    std::unique_lock lock(mutex_);
    released_.wait(lock, [&] { return held_.insert(key).second; });
    return absl::MakeCleanup([this, key = std::move(key)] {
      const std::lock_guard lock(mutex_);
      held_.erase(key);
      released_.notify_all();
    });
  }

 private:
  // Guards `held_`.
  std::mutex mutex_;
  std::condition_variable released_;
  std::set<Key> held_;
};

// Keeps the models in memory in step with a store that other processes may change. Any number of
// threads may call it. It runs two of its own: one watches the store, and one loads the latest
// versions ahead of their use.
class StoredModels {
 public:
  StoredModels(std::unique_ptr<Store> store, RegistryOptions options);

  // These never wait for the store.
  ModelHandle FindLoaded(const ModelKey& key) const { return cache_.Find(key); }
  size_t Evict(size_t bytes);
  RegistryStats stats() const;

  // Racing calls for one version compile it once.
  absl::StatusOr<ModelHandle> Load(const ModelKey& key);
  // `memory` grows with the result.
  absl::StatusOr<v1::Model> Read(const StoredVersion& version, Reservation& memory);

  // Each is visible to FindLoaded when it returns.
  absl::StatusOr<v1::RegisterModelResponse> Add(std::shared_ptr<LoadedModel> model,
                                                std::string content);
  absl::StatusOr<int64_t> Delete(const std::string& name, std::optional<int64_t> version);

  // For reading.
  Store& store() const { return *store_; }

 private:
  using VersionId = std::pair<std::string, int64_t>;

  absl::StatusOr<ModelHandle> LoadOnce(const StoredVersion& version);
  absl::StatusOr<ModelHandle> ReadAndCompile(const StoredVersion& version);
  absl::Status Publish(const ModelHandle& model);
  absl::Status Refresh(const std::string& name);
  absl::Status CatchUp();
  void Watch(const std::stop_token& stop);
  void Preload(const std::stop_token& stop);

  const RegistryOptions options_;
  const std::unique_ptr<Store> store_;
  ModelCache cache_;
  std::atomic<bool> store_up_ = true;
  // The store's revision that the cache reflects. Only the watcher uses it.
  int64_t revision_ = 0;

  // Held from asking the store about a name until the cache has the answer, so that an older answer
  // cannot overwrite a newer one.
  KeyedMutex<std::string> refreshing_;
  KeyedMutex<VersionId> loading_;

  // Guards `to_preload_`, whose changes `changed_` announces.
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::set<std::string> to_preload_;

  // Last, so that they stop first.
  std::jthread watcher_;
  std::jthread preloader_;
};

}  // namespace viterbi::registry
