#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/registry/registry.h"

namespace viterbi::registry {

// INVALID_ARGUMENT (BAD_NAME) unless a model may have this name.
absl::Status CheckName(std::string_view name);

// Compiles `model`, and describes it as version 0 of `name`, made now.
absl::StatusOr<std::shared_ptr<LoadedModel>> CompileModel(const std::string& name,
                                                          const v1::Model& model,
                                                          const convert::ModelLimits& limits,
                                                          MemoryMeter* meter);

struct FolderModel {
  ModelHandle loaded;
  // As the file had it, and the memory that this takes.
  v1::Model message;
  Reservation memory;
};
using FolderModels = std::map<std::string, FolderModel, std::less<>>;

// Compiles each NAME.json in options.models_folder. A bad one fails all, with its path named.
absl::StatusOr<FolderModels> LoadFolder(const RegistryOptions& options);

}  // namespace viterbi::registry
