#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "server/engine/numeric/aligned.h"

namespace viterbi::engine {

// Stores each distinct run of weights once. Most large models repeat one pattern along their
// diagonals, and so shrink to fit the cache.
class WeightPool {
 public:
  // Room that is never filled is never resident, while growing would hold two copies.
  explicit WeightPool(size_t most_weights = 0) { weights_.reserve(most_weights); }

  // `weights` is whole groups. Returns its place, in groups.
  uint32_t Add(std::span<const double> weights) {
    const std::string_view bytes(reinterpret_cast<const char*>(weights.data()),
                                 weights.size_bytes());
    const uint32_t end = weights_.size() / kGroup;
    const auto entry = places_.try_emplace(std::hash<std::string_view>()(bytes), end).first;
    const std::span stored = std::span(weights_).subspan(size_t{entry->second} * kGroup);
    if (stored.size() >= weights.size() &&
        std::equal(weights.begin(), weights.end(), stored.begin())) {
      return entry->second;
    }
    weights_.insert(weights_.end(), weights.begin(), weights.end());
    return end;
  }

  // Ends the adding.
  AlignedDoubles Take() && {
    if (4 * weights_.size() <= weights_.capacity()) weights_.shrink_to_fit();
    return std::move(weights_);
  }

 private:
  AlignedDoubles weights_;
  // By hash.
  std::unordered_map<size_t, uint32_t> places_;
};

}  // namespace viterbi::engine
