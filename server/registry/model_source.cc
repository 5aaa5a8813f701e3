#include "server/registry/model_source.h"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/read_file.h"
#include "server/convert/model/digest.h"
#include "server/convert/model/model_file.h"
#include "server/convert/status.h"

namespace viterbi::registry {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxNameBytes = 128;

absl::StatusOr<FolderModel> LoadFile(const fs::path& path, const RegistryOptions& options) {
  VITERBI_RETURN_IF_ERROR(CheckName(path.stem().string()));
  struct stat file_status = {};
  if (stat(path.c_str(), &file_status) != 0) {
    return absl::InvalidArgumentError(std::generic_category().message(errno));
  }
  Reservation text_memory(options.meter);
  VITERBI_RETURN_IF_ERROR(text_memory.Grow(file_status.st_size));
  VITERBI_ASSIGN_OR_RETURN(const std::string text, ReadFile("--models", path, file_status.st_size));

  FolderModel model{nullptr, {}, Reservation(options.meter)};
  VITERBI_ASSIGN_OR_RETURN(model.message, convert::ParseModelFile(text, model.memory));
  VITERBI_ASSIGN_OR_RETURN(auto loaded, CompileModel(path.stem().string(), model.message,
                                                     options.limits, options.meter));
  loaded->info.mutable_create_time()->set_seconds(file_status.st_mtime);
  loaded->info.mutable_create_time()->clear_nanos();
  model.loaded = std::move(loaded);
  return model;
}

}  // namespace

absl::Status CheckName(std::string_view name) {
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '_' || c == '-' || c == '.';
  };
  if (!name.empty() && name.size() <= kMaxNameBytes && absl::ascii_isalnum(name[0]) &&
      std::ranges::all_of(name, allowed)) {
    return absl::OkStatus();
  }
  return WithReason(
      absl::InvalidArgumentError(absl::StrCat(
          "the model's name is ", convert::Quoted(name), ", but must be 1 to ", kMaxNameBytes,
          " ASCII letters, digits, '_', '-' and '.', starting with a letter or digit")),
      "BAD_NAME");
}

absl::StatusOr<std::shared_ptr<LoadedModel>> CompileModel(const std::string& name,
                                                          const v1::Model& model,
                                                          const convert::ModelLimits& limits,
                                                          MemoryMeter* meter) {
  auto loaded = std::make_shared<LoadedModel>();
  VITERBI_ASSIGN_OR_RETURN(loaded->compiled, convert::Compile(model, limits, meter));
  v1::ModelInfo& info = loaded->info;
  info.set_name(name);
  info.set_digest(convert::DigestOf(model));
  // Stores keep microseconds.
  const timeval now = absl::ToTimeval(absl::Now());
  info.mutable_create_time()->set_seconds(now.tv_sec);
  info.mutable_create_time()->set_nanos(static_cast<int32_t>(now.tv_usec * 1000));
  info.set_state_count(loaded->compiled.state_count);
  info.set_emission(loaded->compiled.emission);
  info.set_column_count(loaded->compiled.column_count);
  info.set_symbol_count(loaded->compiled.vocabulary.count());
  return loaded;
}

absl::StatusOr<FolderModels> LoadFolder(const RegistryOptions& options) {
  FolderModels models;
  if (options.models_folder.empty()) return models;
  std::error_code error;
  for (fs::directory_iterator entry(options.models_folder, error); !error && entry != end(entry);
       entry.increment(error)) {
    const fs::path& path = entry->path();
    // Editors, macOS and Kubernetes leave hidden files beside the real ones.
    if (path.filename().string().starts_with('.') ||
        !absl::EqualsIgnoreCase(path.extension().string(), ".json")) {
      continue;
    }
    absl::StatusOr<FolderModel> model = LoadFile(path, options);
    if (!model.ok()) {
      return absl::Status(model.status().code(),
                          absl::StrCat(path.string(), ": ", model.status().message()));
    }
    if (!models.emplace(path.stem().string(), *std::move(model)).second) {
      return absl::InvalidArgumentError(path.string() + ": another file has the same model name");
    }
  }
  if (!error) return models;
  return absl::InvalidArgumentError(
      absl::StrCat("--models ", options.models_folder, ": ", error.message()));
}

}  // namespace viterbi::registry
