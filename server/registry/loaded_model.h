#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "server/convert/model/model.h"
#include "viterbi/v1/model_service.pb.h"

namespace viterbi::registry {

// Which model a request means. With no version and no digest, the latest.
struct ModelKey {
  std::string_view name;
  std::optional<int64_t> version = std::nullopt;
  std::string_view digest = {};

  // Whether one of the name's versions has what is pinned.
  bool Allows(const v1::ModelInfo& info) const {
    return version.value_or(info.version()) == info.version() &&
           (digest.empty() || digest == info.digest());
  }
};

struct LoadedModel {
  v1::ModelInfo info;
  convert::CompiledModel compiled;
};

// Keeps a model alive, and counted against the meter, whatever is deleted or evicted.
using ModelHandle = std::shared_ptr<const LoadedModel>;

}  // namespace viterbi::registry
