#include "server/registry/stored_models.h"

#include <algorithm>
#include <chrono>

#include "absl/strings/str_format.h"
#include "server/convert/status.h"
#include "server/registry/model_source.h"

namespace viterbi::registry {
namespace {

// Other replicas' changes must show within a second.
constexpr auto kWatchInterval = std::chrono::milliseconds(200);

// Loading holds a model's stored bytes, its message, and about two compiled copies.
constexpr size_t kLoadingBytesPerStoredByte = 4;

}  // namespace

StoredModels::StoredModels(std::unique_ptr<Store> store, RegistryOptions options)
    : options_(std::move(options)),
      store_(std::move(store)),
      watcher_([this](const std::stop_token& stop) { Watch(stop); }),
      preloader_([this](const std::stop_token& stop) { Preload(stop); }) {}

size_t StoredModels::Evict(size_t bytes) {
  // While the store is down, what goes cannot come back.
  return cache_.Evict(bytes, /*spare_latest=*/!store_up_);
}

RegistryStats StoredModels::stats() const {
  RegistryStats stats = cache_.stats();
  stats.store_up = store_up_;
  return stats;
}

absl::StatusOr<ModelHandle> StoredModels::Load(const ModelKey& key) {
  while (true) {
    if (ModelHandle model = cache_.Find(key)) return model;
    VITERBI_ASSIGN_OR_RETURN(const StoredVersion version, store_->Find(key));
    absl::StatusOr<ModelHandle> model = LoadOnce(version);
    // If that version was deleted just now, another may answer to the key.
    if (!absl::IsNotFound(model.status())) return model;
  }
}

absl::StatusOr<ModelHandle> StoredModels::LoadOnce(const StoredVersion& version) {
  const VersionId id(version.info.name(), version.info.version());
  const auto lock = loading_.Lock(id);
  absl::StatusOr<ModelHandle> model = cache_.Find({id.first, id.second, version.info.digest()});
  if (*model == nullptr) model = ReadAndCompile(version);
  // If the store has failed since, this caller can still use what was read.
  if (model.ok()) Publish(*model).IgnoreError();
  return model;
}

absl::StatusOr<ModelHandle> StoredModels::ReadAndCompile(const StoredVersion& version) {
  Reservation memory(options_.meter);
  VITERBI_ASSIGN_OR_RETURN(const v1::Model message, Read(version, memory));
  VITERBI_ASSIGN_OR_RETURN(
      auto model, CompileModel(version.info.name(), message, options_.limits, options_.meter));
  if (model->info.digest() != version.info.digest()) {
    return StoreDamaged(absl::StrFormat("version %d of %s does not match its digest",
                                        version.info.version(),
                                        convert::Quoted(version.info.name())));
  }
  model->info = version.info;
  return model;
}

absl::StatusOr<v1::Model> StoredModels::Read(const StoredVersion& version, Reservation& memory) {
  // The content and its message, in which a name of two bytes becomes a string and a pointer.
  const v1::ModelInfo& info = version.info;
  size_t most_names = size_t{2} * info.state_count() + info.symbol_count() + info.column_count();
  // The symbols of parts are not in the count.
  if (most_names > version.bytes / 2 || info.emission() == "parts") most_names = version.bytes / 2;
  const size_t held = memory.bytes();
  VITERBI_RETURN_IF_ERROR(memory.Grow(2 * version.bytes + most_names * 2 * sizeof(std::string)));
  VITERBI_ASSIGN_OR_RETURN(const auto content, store_->Read(version));
  v1::Model model;
  if (!model.ParseFromString(*content)) {
    return StoreDamaged(absl::StrFormat("version %d of %s is not a model", info.version(),
                                        convert::Quoted(info.name())));
  }
  VITERBI_RETURN_IF_ERROR(memory.Resize(held + model.SpaceUsedLong()));
  return model;
}

absl::StatusOr<v1::RegisterModelResponse> StoredModels::Add(std::shared_ptr<LoadedModel> model,
                                                            std::string content) {
  VITERBI_ASSIGN_OR_RETURN(v1::RegisterModelResponse response,
                           store_->Put(model->info, std::move(content), options_.max_models));
  model->info = response.info();
  if (const absl::Status status = Publish(model); !status.ok() && !absl::IsNotFound(status)) {
    // The store failed right after the commit. The watcher corrects this guess when it is back.
    const auto lock = refreshing_.Lock(response.info().name());
    cache_.Add(std::move(model), response.info().version());
  }
  return response;
}

absl::StatusOr<int64_t> StoredModels::Delete(const std::string& name,
                                             std::optional<int64_t> version) {
  VITERBI_ASSIGN_OR_RETURN(const int64_t count, store_->Delete(name, version));
  const auto lock = refreshing_.Lock(name);
  // Listing what is left would make deleting many versions take quadratic time.
  if (const absl::StatusOr<StoredVersion> latest = store_->Find({name}); version && latest.ok()) {
    cache_.Drop(name, *version, latest->info.version());
  } else {
    cache_.Keep(name, {});
  }
  return count;
}

absl::Status StoredModels::Publish(const ModelHandle& model) {
  const v1::ModelInfo& info = model->info;
  const auto lock = refreshing_.Lock(info.name());
  VITERBI_ASSIGN_OR_RETURN(const StoredVersion latest, store_->Find({info.name()}));
  if (latest.info.version() != info.version()) {
    VITERBI_RETURN_IF_ERROR(store_->Find({info.name(), info.version()}).status());
  }
  cache_.Add(model, latest.info.version());
  return absl::OkStatus();
}

absl::Status StoredModels::Refresh(const std::string& name) {
  const auto lock = refreshing_.Lock(name);
  if (!cache_.Contains(name)) return absl::OkStatus();
  VITERBI_ASSIGN_OR_RETURN(const auto stored, store_->ListVersions(name, 0, INT64_MAX));
  cache_.Keep(name, stored);
  return absl::OkStatus();
}

absl::Status StoredModels::CatchUp() {
  VITERBI_ASSIGN_OR_RETURN(Changes changes, store_->ChangesAfter(revision_));
  for (const std::string& name : changes.names) VITERBI_RETURN_IF_ERROR(Refresh(name));
  // After an outage the store may be a restored backup or a standby that lacks recent changes. Its
  // revisions do not show that, so every loaded name is checked.
  if (!store_up_ || changes.revision < revision_) {
    for (const std::string& name : cache_.Names()) VITERBI_RETURN_IF_ERROR(Refresh(name));
  }
  revision_ = changes.revision;
  const std::lock_guard lock(mutex_);
  to_preload_.insert(changes.names.begin(), changes.names.end());
  return absl::OkStatus();
}

void StoredModels::Watch(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    const absl::Status status = CatchUp();
    if (store_up_.exchange(status.ok()) != status.ok() && options_.warn) {
      options_.warn(status.ok() ? "the model store is back"
                                : std::string(status.message()) + "; loaded models still decode");
    }
    std::unique_lock lock(mutex_);
    // Only now, so that the preloader sees a store that has just come back as up.
    if (!to_preload_.empty()) changed_.notify_all();
    changed_.wait_for(lock, stop, kWatchInterval, [] { return false; });
  }
}

void StoredModels::Preload(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return store_up_ && !to_preload_.empty(); }) &&
         !stop.stop_requested()) {
    const std::string name = std::move(to_preload_.extract(to_preload_.begin()).value());
    lock.unlock();
    const size_t loaded_bytes = cache_.stats().loaded_bytes;
    if (loaded_bytes < options_.preload_bytes && cache_.Find({name}) == nullptr) {
      const absl::StatusOr<StoredVersion> latest = store_->Find({name});
      if (latest.ok() &&
          latest->bytes < (options_.preload_bytes - loaded_bytes) / kLoadingBytesPerStoredByte) {
        // Any other failure is left for the first caller to hear of.
        const absl::Status status = LoadOnce(*latest).status();
        if (absl::IsDataLoss(status) && options_.warn) options_.warn(std::string(status.message()));
      }
    }
    lock.lock();
  }
}

}  // namespace viterbi::registry
