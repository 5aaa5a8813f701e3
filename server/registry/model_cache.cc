#include "server/registry/model_cache.h"

#include <algorithm>
#include <tuple>

namespace viterbi::registry {

ModelHandle ModelCache::Find(const ModelKey& key) const {
  const std::lock_guard lock(mutex_);
  const auto name = names_.find(absl::string_view(key.name.data(), key.name.size()));
  if (name == names_.end()) return nullptr;
  const auto& versions = name->second.versions;
  const auto found = key.version || key.digest.empty()
                         ? versions.find(key.version.value_or(name->second.latest_version))
                         : std::ranges::find_if(versions, [&](const auto& each) {
                             return key.Allows(each.second.model->info);
                           });
  if (found == versions.end() || !key.Allows(found->second.model->info)) return nullptr;
  found->second.last_use = ++uses_;
  return found->second.model;
}

void ModelCache::Add(ModelHandle model, int64_t latest_version) {
  const std::lock_guard lock(mutex_);
  Name& name = names_[model->info.name()];
  name.latest_version = latest_version;
  Entry& entry = name.versions[model->info.version()];
  entry.last_use = ++uses_;
  if (entry.model == nullptr) {
    ++stats_.loaded_models;
    ++stats_.loads;
  } else if (entry.model->info.digest() == model->info.digest()) {
    return;
  } else {
    // Only a store that was restored from a backup gives a number out twice.
    stats_.loaded_bytes -= static_cast<int64_t>(entry.model->compiled.memory.bytes());
  }
  stats_.loaded_bytes += static_cast<int64_t>(model->compiled.memory.bytes());
  entry.model.swap(model);
}

void ModelCache::Keep(const std::string& name, std::span<const v1::ModelInfo> stored) {
  std::vector<ModelHandle> dropped;
  const std::lock_guard lock(mutex_);
  const auto found = names_.find(name);
  if (found == names_.end()) return;
  found->second.latest_version = stored.empty() ? 0 : stored.back().version();
  for (const auto& [version, entry] : found->second.versions) {
    const auto info = std::ranges::lower_bound(stored, version, {}, &v1::ModelInfo::version);
    if (info == stored.end() ||
        !ModelKey{name, version, entry.model->info.digest()}.Allows(*info)) {
      dropped.push_back(entry.model);
    }
  }
  for (const ModelHandle& model : dropped) Remove(name, model->info.version());
}

void ModelCache::Drop(const std::string& name, int64_t version, int64_t latest_version) {
  ModelHandle dropped;
  const std::lock_guard lock(mutex_);
  const auto found = names_.find(name);
  if (found == names_.end()) return;
  found->second.latest_version = latest_version;
  if (found->second.versions.contains(version)) dropped = Remove(name, version);
}

size_t ModelCache::Evict(size_t bytes, bool spare_latest) {
  std::vector<ModelHandle> dropped;
  const std::lock_guard lock(mutex_);
  // Ordered by whether it is the latest, then by its last use.
  std::vector<std::tuple<bool, uint64_t, const v1::ModelInfo*>> idle;
  for (const auto& [text, name] : names_) {
    for (const auto& [version, entry] : name.versions) {
      const bool is_latest = version == name.latest_version;
      if (entry.model.use_count() > 1 || (is_latest && spare_latest)) continue;
      idle.emplace_back(is_latest, entry.last_use, &entry.model->info);
    }
  }
  std::ranges::make_heap(idle, std::greater());
  size_t freed = 0;
  for (; freed < bytes && !idle.empty(); idle.pop_back()) {
    std::ranges::pop_heap(idle, std::greater());
    const v1::ModelInfo& info = *std::get<const v1::ModelInfo*>(idle.back());
    const auto& compiled = dropped.emplace_back(Remove(info.name(), info.version()))->compiled;
    freed += compiled.memory.bytes() + compiled.engine->transitions().sum_bytes();
    ++stats_.evictions;
  }
  return freed;
}

ModelHandle ModelCache::Remove(const std::string& name, int64_t version) {
  const auto found = names_.find(name);
  ModelHandle model = std::move(found->second.versions.extract(version).mapped().model);
  if (found->second.versions.empty()) names_.erase(found);
  --stats_.loaded_models;
  stats_.loaded_bytes -= static_cast<int64_t>(model->compiled.memory.bytes());
  return model;
}

bool ModelCache::Contains(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  return names_.contains(name);
}

std::vector<std::string> ModelCache::Names() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> names;
  names.reserve(names_.size());
  for (const auto& [text, name] : names_) names.push_back(text);
  return names;
}

RegistryStats ModelCache::stats() const {
  const std::lock_guard lock(mutex_);
  return stats_;
}

}  // namespace viterbi::registry
