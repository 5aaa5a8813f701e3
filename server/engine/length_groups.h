#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace viterbi::engine {

// Sorts a batch's sequences into groups for Abreast: from Abreast::kLeastSequences to kGroup of one
// length. Every other sequence is a group by itself.
class LengthGroups {
 public:
  static constexpr size_t kBytesPerSequence = 2 * sizeof(int32_t);

  // `max_steps` is Abreast::MaxSteps. No length is negative.
  LengthGroups(std::span<const int64_t> lengths, int max_steps);

  int64_t size() const { return std::ssize(starts_) - 1; }
  // The indices of a group's sequences.
  std::span<const int32_t> operator[](int64_t group) const {
    return {order_.data() + starts_[group], order_.data() + starts_[group + 1]};
  }

 private:
  void AddWindow(std::span<const int64_t> lengths, int first, int end, int max_steps);

  std::vector<int32_t> order_;
  // In `order_`, and then its end.
  std::vector<int32_t> starts_;
};

}  // namespace viterbi::engine
