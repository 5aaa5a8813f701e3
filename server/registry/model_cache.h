#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/registry/loaded_model.h"
#include "server/registry/registry.h"

namespace viterbi::registry {

// The stored models that are in memory, and which of them is each name's latest. Any number of
// threads may call it. Models are freed outside its lock.
class ModelCache {
 public:
  ModelHandle Find(const ModelKey& key) const;

  // Records that `latest_version` is the name's latest, and keeps `model` unless that version is
  // there already.
  void Add(ModelHandle model, int64_t latest_version);

  // Drops the versions of `name` that are not in `stored`, whose last entry becomes the latest.
  void Keep(const std::string& name, std::span<const v1::ModelInfo> stored);

  // Drops one version, and records that `latest_version` is the name's latest.
  void Drop(const std::string& name, int64_t version, int64_t latest_version);

  // As Registry::Evict. With `spare_latest`, only old versions go.
  size_t Evict(size_t bytes, bool spare_latest);

  bool Contains(const std::string& name) const;
  std::vector<std::string> Names() const;
  // All but `store_up`.
  RegistryStats stats() const;

 private:
  struct Entry {
    ModelHandle model;
    mutable uint64_t last_use = 0;
  };

  struct Name {
    // It need not be among `versions`.
    int64_t latest_version = 0;
    std::map<int64_t, Entry, std::greater<>> versions;
  };

  ModelHandle Remove(const std::string& name, int64_t version);

  // Guards all below.
  mutable std::mutex mutex_;
  absl::flat_hash_map<std::string, Name> names_;
  mutable uint64_t uses_ = 0;
  RegistryStats stats_;
};

}  // namespace viterbi::registry
