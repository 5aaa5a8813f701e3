#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace viterbi {

// Distinct names, numbered in the order in which they were added.
class NameTable {
 public:
  static constexpr int32_t kAbsent = -1;

  // What a table of `count` names with `text_bytes` in all holds, at most.
  static size_t BytesFor(size_t count, size_t text_bytes) { return count * 112 + text_bytes; }

  NameTable() = default;
  // At most `capacity` names may be added.
  explicit NameTable(size_t capacity) {
    names_.reserve(capacity);
    indices_.reserve(capacity);
  }
  NameTable(NameTable&&) = default;
  NameTable& operator=(NameTable&&) = default;

  // Returns the name's index, which is the earlier one if it repeats.
  int32_t Add(std::string_view name) {
    if (const int32_t earlier = Find(name); earlier != kAbsent) return earlier;
    const int32_t index = size();
    indices_.emplace(names_.emplace_back(name), index);
    return index;
  }

  int32_t Find(std::string_view name) const {
    const auto found = indices_.find(name);
    return found == indices_.end() ? kAbsent : found->second;
  }

  const std::string& operator[](int32_t index) const { return names_[index]; }
  std::span<const std::string> names() const { return names_; }
  int32_t size() const { return static_cast<int32_t>(names_.size()); }
  bool empty() const { return names_.empty(); }

 private:
  // Never reallocates, since the keys point into it.
  std::vector<std::string> names_;
  absl::flat_hash_map<std::string_view, int32_t> indices_;
};

}  // namespace viterbi
