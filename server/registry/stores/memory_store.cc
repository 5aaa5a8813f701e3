#include <map>
#include <mutex>

#include "server/base/memory.h"
#include "server/registry/stores/store.h"

namespace viterbi::registry {
namespace {

// A map's node with a name or a ModelInfo in it.
constexpr size_t kRecordBytes = 512;

class MemoryStore : public Store {
 public:
  explicit MemoryStore(MemoryMeter* meter) : meter_(meter), name_memory_(meter) {}

  absl::StatusOr<v1::RegisterModelResponse> Put(v1::ModelInfo info, std::string content,
                                                int64_t max_models) override {
    const std::lock_guard lock(mutex_);
    v1::RegisterModelResponse response;
    if (const Version* latest = Newest({info.name()});
        latest != nullptr && latest->info.digest() == info.digest()) {
      *response.mutable_info() = latest->info;
      return response;
    }
    if (version_count_ >= max_models) return TooManyModels(max_models);
    Reservation memory(meter_);
    VITERBI_RETURN_IF_ERROR(memory.Grow(content.size() + kRecordBytes));
    if (!names_.contains(info.name())) VITERBI_RETURN_IF_ERROR(name_memory_.Grow(kRecordBytes));

    Name& name = names_[info.name()];
    info.set_version(++name.last_version);
    name.revision = ++revision_;
    name.versions[info.version()] = {info, std::make_shared<std::string>(std::move(content)),
                                     std::move(memory)};
    ++version_count_;
    *response.mutable_info() = std::move(info);
    response.set_created(true);
    return response;
  }

  absl::StatusOr<StoredVersion> Find(const ModelKey& key) override {
    const std::lock_guard lock(mutex_);
    const Version* version = Newest(key);
    if (version == nullptr) return ModelNotFound(key);
    return StoredVersion{version->info, version->content->size()};
  }

  absl::StatusOr<std::shared_ptr<const std::string>> Read(const StoredVersion& stored) override {
    const std::lock_guard lock(mutex_);
    const ModelKey key{stored.info.name(), stored.info.version()};
    const Version* version = Newest(key);
    if (version == nullptr) return ModelNotFound(key);
    return version->content;
  }

  absl::StatusOr<std::vector<v1::ModelInfo>> ListLatest(const std::string& after,
                                                        int64_t limit) override {
    const std::lock_guard lock(mutex_);
    std::vector<v1::ModelInfo> list;
    for (auto name = names_.upper_bound(after); name != names_.end() && std::ssize(list) < limit;
         ++name) {
      const auto& versions = name->second.versions;
      if (!versions.empty()) list.push_back(versions.rbegin()->second.info);
    }
    return list;
  }

  absl::StatusOr<std::vector<v1::ModelInfo>> ListVersions(const std::string& name, int64_t after,
                                                          int64_t limit) override {
    const std::lock_guard lock(mutex_);
    std::vector<v1::ModelInfo> list;
    const auto found = names_.find(name);
    if (found == names_.end()) return list;
    const auto& versions = found->second.versions;
    for (auto version = versions.upper_bound(after);
         version != versions.end() && std::ssize(list) < limit; ++version) {
      list.push_back(version->second.info);
    }
    return list;
  }

  absl::StatusOr<int64_t> Delete(const std::string& name, std::optional<int64_t> version) override {
    const std::lock_guard lock(mutex_);
    const auto found = names_.find(name);
    if (found == names_.end()) return 0;
    auto& versions = found->second.versions;
    const auto count = static_cast<int64_t>(version ? versions.erase(*version)
                                                    : std::exchange(versions, {}).size());
    if (count > 0) found->second.revision = ++revision_;
    version_count_ -= count;
    return count;
  }

  absl::StatusOr<Changes> ChangesAfter(int64_t revision) override {
    const std::lock_guard lock(mutex_);
    Changes changes{revision_, {}};
    if (revision >= revision_) return changes;
    for (const auto& [text, name] : names_) {
      if (name.revision > revision) changes.names.push_back(text);
    }
    return changes;
  }

  std::string description() const override { return "memory"; }

 private:
  struct Version {
    v1::ModelInfo info;
    std::shared_ptr<const std::string> content;
    Reservation memory{nullptr};
  };

  // Outlives its versions, so that their numbers are not used again.
  struct Name {
    int64_t last_version = 0;
    int64_t revision = 0;
    std::map<int64_t, Version> versions;
  };

  const Version* Newest(const ModelKey& key) const {
    const auto name = names_.find(key.name);
    if (name == names_.end()) return nullptr;
    const auto& versions = name->second.versions;
    for (auto version =
             std::reverse_iterator(versions.upper_bound(key.version.value_or(INT64_MAX)));
         version != versions.rend(); ++version) {
      if (key.Allows(version->second.info)) return &version->second;
    }
    return nullptr;
  }

  MemoryMeter* const meter_;
  // Guards all below.
  std::mutex mutex_;
  Reservation name_memory_;
  std::map<std::string, Name, std::less<>> names_;
  int64_t version_count_ = 0;
  int64_t revision_ = 0;
};

}  // namespace

std::unique_ptr<Store> MakeMemoryStore(MemoryMeter* meter) {
  return std::make_unique<MemoryStore>(meter);
}

}  // namespace viterbi::registry
