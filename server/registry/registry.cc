#include "server/registry/registry.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "server/convert/model/model_file.h"
#include "server/convert/model/schema.h"
#include "server/convert/status.h"
#include "server/registry/model_source.h"
#include "server/registry/stored_models.h"

namespace viterbi::registry {
namespace {

constexpr int kDefaultPageSize = 100;
constexpr int kMaxPageSize = 1000;

// Keeps text that no model can match away from the store.
absl::Status CheckKey(const ModelKey& key) {
  if (key.name.empty()) return CheckName(key.name);
  constexpr size_t kDigestBytes = 71;
  const bool plausible = CheckName(key.name).ok() && key.digest.size() <= kDigestBytes &&
                         std::ranges::all_of(key.digest, absl::ascii_isgraph);
  return plausible ? absl::OkStatus() : ModelNotFound(key);
}

absl::Status BadPage(const std::string& message) {
  return WithReason(absl::InvalidArgumentError(message), "BAD_PAGE");
}

// The folder's models in front of the store's.
class LayeredRegistry : public Registry {
 public:
  LayeredRegistry(const RegistryOptions& options, FolderModels folder, std::unique_ptr<Store> store)
      : options_(options), folder_(std::move(folder)), stored_(std::move(store), options) {}

  ModelHandle FindLoaded(const ModelKey& key) const override {
    const FolderModel* file = FindFile(key);
    return file != nullptr ? file->loaded : stored_.FindLoaded(key);
  }

  size_t Evict(size_t bytes) override { return stored_.Evict(bytes); }

  RegistryStats stats() const override {
    RegistryStats stats = stored_.stats();
    for (const auto& [name, file] : folder_) {
      ++stats.loaded_models;
      stats.loaded_bytes += static_cast<int64_t>(file.loaded->compiled.memory.bytes());
    }
    return stats;
  }

  std::string store_description() const override { return stored_.store().description(); }

  absl::StatusOr<ModelHandle> Load(const ModelKey& key) override {
    if (const FolderModel* file = FindFile(key)) return file->loaded;
    VITERBI_RETURN_IF_ERROR(CheckKey(key));
    return stored_.Load(key);
  }

  absl::StatusOr<v1::RegisterModelResponse> Register(const v1::RegisterModelRequest& request,
                                                     MemoryMeter* scratch) override {
    VITERBI_RETURN_IF_ERROR(CheckName(request.name()));
    VITERBI_RETURN_IF_ERROR(CheckWritable(request.name()));
    if (request.content_case() == v1::RegisterModelRequest::CONTENT_NOT_SET) {
      return WithReason(absl::InvalidArgumentError("model or model_file is required"), "BAD_MODEL");
    }
    Reservation memory(scratch);
    v1::Model parsed;
    if (request.has_model_file()) {
      VITERBI_ASSIGN_OR_RETURN(parsed, convert::ParseModelFile(request.model_file(), memory));
    }
    const v1::Model& message = request.has_model() ? request.model() : parsed;
    const size_t bytes = message.ByteSizeLong();
    if (bytes > INT32_MAX) {
      return WithReason(
          absl::InvalidArgumentError("the model's message would exceed 2 GiB; use edges"),
          "BAD_MODEL");
    }
    VITERBI_ASSIGN_OR_RETURN(auto model,
                             CompileModel(request.name(), message, options_.limits, scratch));
    VITERBI_RETURN_IF_ERROR(memory.Grow(bytes));
    std::string content = message.SerializeAsString();
    // The model outlives the call.
    Reservation& kept = model->compiled.memory;
    const size_t kept_bytes = std::exchange(kept, Reservation(options_.meter)).bytes();
    VITERBI_RETURN_IF_ERROR(kept.Grow(kept_bytes));
    return stored_.Add(std::move(model), std::move(content));
  }

  absl::StatusOr<v1::GetModelResponse> Get(const v1::GetModelRequest& request,
                                           Reservation& memory) override {
    ModelKey key{request.name(), std::nullopt, request.digest()};
    if (request.has_version()) key.version = request.version();
    VITERBI_RETURN_IF_ERROR(CheckKey(key));
    v1::GetModelResponse response;
    if (request.view() == v1::MODEL_VIEW_NAMES || request.view() == v1::MODEL_VIEW_SCHEMA) {
      VITERBI_ASSIGN_OR_RETURN(const ModelHandle model, Load(key));
      *response.mutable_info() = model->info;
      VITERBI_RETURN_IF_ERROR(
          request.view() == v1::MODEL_VIEW_NAMES
              ? convert::WriteNames(model->compiled, *response.mutable_names(), memory)
              : convert::WriteSchema(model->compiled, *response.mutable_schema(), memory));
      return response;
    }
    if (const FolderModel* file = FindFile(key)) {
      VITERBI_RETURN_IF_ERROR(memory.Grow(file->memory.bytes()));
      *response.mutable_info() = file->loaded->info;
      *response.mutable_model() = file->message;
    } else {
      VITERBI_ASSIGN_OR_RETURN(const StoredVersion version, stored_.store().Find(key));
      *response.mutable_info() = version.info;
      VITERBI_ASSIGN_OR_RETURN(*response.mutable_model(), stored_.Read(version, memory));
    }
    if (request.view() == v1::MODEL_VIEW_FILE) {
      VITERBI_ASSIGN_OR_RETURN(std::string text, convert::WriteModelFile(response.model(), memory));
      response.set_model_file(std::move(text));
    }
    return response;
  }

  absl::StatusOr<v1::ListModelsResponse> List(const v1::ListModelsRequest& request) override {
    if (request.page_size() < 0) {
      return BadPage(
          absl::StrFormat("page_size is %d, but must not be negative", request.page_size()));
    }
    const int size =
        request.page_size() == 0 ? kDefaultPageSize : std::min(request.page_size(), kMaxPageSize);
    const bool by_name = request.name().empty();
    const std::string& token = request.page_token();
    int64_t after_version = -1;
    if (!token.empty() &&
        !(by_name ? CheckName(token).ok() : absl::SimpleAtoi(token, &after_version))) {
      return BadPage(absl::StrFormat("page_token is %s, which is no next_page_token of this list",
                                     convert::Quoted(token)));
    }
    // One more than a page tells whether another follows.
    VITERBI_ASSIGN_OR_RETURN(std::vector<v1::ModelInfo> list,
                             by_name ? ListLatest(token, size + 1)
                                     : ListVersions(request.name(), after_version, size + 1));
    v1::ListModelsResponse response;
    if (std::ssize(list) > size) {
      list.resize(size);
      response.set_next_page_token(by_name ? list.back().name()
                                           : std::to_string(list.back().version()));
    }
    for (v1::ModelInfo& info : list) *response.add_models() = std::move(info);
    return response;
  }

  absl::StatusOr<v1::DeleteModelResponse> Delete(const v1::DeleteModelRequest& request) override {
    ModelKey key{request.name()};
    if (request.has_version()) key.version = request.version();
    VITERBI_RETURN_IF_ERROR(CheckKey(key));
    if (FindFile(key) != nullptr) return CheckWritable(request.name());
    VITERBI_ASSIGN_OR_RETURN(const int64_t count, stored_.Delete(request.name(), key.version));
    if (count == 0) return ModelNotFound(key);
    v1::DeleteModelResponse response;
    response.set_deleted_count(count);
    return response;
  }

 private:
  const FolderModel* FindFile(const ModelKey& key) const {
    const auto found = folder_.find(key.name);
    return found != folder_.end() && key.Allows(found->second.loaded->info) ? &found->second
                                                                            : nullptr;
  }

  absl::Status CheckWritable(const std::string& name) const {
    if (!folder_.contains(name)) return absl::OkStatus();
    return WithReason(
        absl::PermissionDeniedError(absl::StrFormat(
            "%s is served from the --models folder and is read-only; change the file and restart "
            "the server, or use another name",
            convert::Quoted(name))),
        "READ_ONLY_MODEL");
  }

  absl::StatusOr<std::vector<v1::ModelInfo>> ListLatest(const std::string& after, int limit) {
    VITERBI_ASSIGN_OR_RETURN(const auto stored, stored_.store().ListLatest(after, limit));
    std::vector<v1::ModelInfo> files;
    for (auto file = folder_.upper_bound(after); file != folder_.end() && std::ssize(files) < limit;
         ++file) {
      files.push_back(file->second.loaded->info);
    }
    std::vector<v1::ModelInfo> list;
    std::ranges::set_union(files, stored, std::back_inserter(list), {}, &v1::ModelInfo::name,
                           &v1::ModelInfo::name);
    return list;
  }

  absl::StatusOr<std::vector<v1::ModelInfo>> ListVersions(const std::string& name, int64_t after,
                                                          int limit) {
    VITERBI_RETURN_IF_ERROR(CheckKey({name}));
    VITERBI_ASSIGN_OR_RETURN(auto list, stored_.store().ListVersions(name, after, limit));
    if (after >= 0) return list;
    if (const FolderModel* file = FindFile({name})) list.insert(list.begin(), file->loaded->info);
    if (list.empty()) return ModelNotFound({name});
    return list;
  }

  const RegistryOptions options_;
  const FolderModels folder_;
  StoredModels stored_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Registry>> Registry::Open(const RegistryOptions& options) {
  VITERBI_ASSIGN_OR_RETURN(FolderModels folder, LoadFolder(options));
  VITERBI_ASSIGN_OR_RETURN(std::unique_ptr<Store> store, OpenStore(options.store, options.meter));
  for (const auto& [name, file] : folder) {
    if (options.warn && store->Find({name}).ok()) {
      options.warn(absl::StrFormat(
          "%s.json hides the stored model of that name, whose versions must now be pinned", name));
    }
  }
  return std::make_unique<LayeredRegistry>(options, std::move(folder), std::move(store));
}

}  // namespace viterbi::registry
