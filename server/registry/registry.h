#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/base/memory.h"
#include "server/convert/model/model.h"
#include "server/registry/loaded_model.h"
#include "viterbi/v1/model_service.pb.h"

namespace viterbi::registry {

struct RegistryOptions {
  // --store: "memory", a postgresql:// URL, or the path of an SQLite file.
  std::string store = "memory";
  // --models: each NAME.json in it is served as version 0. Empty for none.
  std::string models_folder = {};
  // --max-states.
  convert::ModelLimits limits = {};
  // --max-models: stored versions, over all names.
  int64_t max_models = 100'000;
  // Counts loaded models, the memory store, and the scratch of each load. It must outlive the
  // registry and every handle; null means no limit. It should call Evict before it refuses, and
  // may do so from within any call that the registry makes to it.
  MemoryMeter* meter = nullptr;
  // The latest versions are loaded in the background, ahead of their first use, while loaded models
  // hold less than this. They then stay usable if the store goes down.
  size_t preload_bytes = size_t{256} << 20;
  // Told, from any thread, what no caller hears of: the store going down or coming back.
  std::function<void(const std::string&)> warn = {};
};

struct RegistryStats {
  int64_t loaded_models = 0;
  int64_t loaded_bytes = 0;
  // Totals since the start.
  int64_t loads = 0;
  int64_t evictions = 0;
  bool store_up = true;
};

// Names and versions -> immutable compiled models. Any number of threads may call it.
//
// Reasons: BAD_MODEL, BAD_NAME, BAD_PAGE (INVALID_ARGUMENT); MODEL_NOT_FOUND (NOT_FOUND);
// READ_ONLY_MODEL (PERMISSION_DENIED); TOO_MANY_STATES, TOO_MANY_MODELS, STORE_FULL
// (RESOURCE_EXHAUSTED); STORE_UNAVAILABLE (UNAVAILABLE); STORE_DAMAGED (DATA_LOSS).
class Registry {
 public:
  // Opens the store and compiles the folder's models. No message holds the store's password.
  static absl::StatusOr<std::unique_ptr<Registry>> Open(const RegistryOptions& options);
  virtual ~Registry() = default;

  // These never wait for the store or for a compilation.

  // Null unless the model is in memory; then call Load. One hash lookup, with no allocation.
  virtual ModelHandle FindLoaded(const ModelKey& key) const = 0;
  // Drops models that no call is using, old versions and the least recently used first, until
  // `bytes` are given back to the meter or none is left. Returns the bytes given back.
  virtual size_t Evict(size_t bytes) = 0;
  virtual RegistryStats stats() const = 0;
  // For logs: "memory", the file's path, or the database's host and name.
  virtual std::string store_description() const = 0;

  // These may block for seconds: call them neither on gRPC's threads nor on the workers.

  virtual absl::StatusOr<ModelHandle> Load(const ModelKey& key) = 0;
  // `scratch` counts what the work takes. Give the meter that counts `request`, so that a refusal
  // can tell whether the two would ever fit together.
  virtual absl::StatusOr<v1::RegisterModelResponse> Register(
      const v1::RegisterModelRequest& request, MemoryMeter* scratch) = 0;
  // `memory` grows with the reply; keep it until the reply is sent.
  virtual absl::StatusOr<v1::GetModelResponse> Get(const v1::GetModelRequest& request,
                                                   Reservation& memory) = 0;
  virtual absl::StatusOr<v1::ListModelsResponse> List(const v1::ListModelsRequest& request) = 0;
  virtual absl::StatusOr<v1::DeleteModelResponse> Delete(const v1::DeleteModelRequest& request) = 0;
};

}  // namespace viterbi::registry
