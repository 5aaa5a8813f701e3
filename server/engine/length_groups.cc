#include "server/engine/length_groups.h"

#include <algorithm>
#include <numeric>

#include "server/engine/abreast.h"

namespace viterbi::engine {

LengthGroups::LengthGroups(std::span<const int64_t> lengths, int max_steps)
    : order_(lengths.size()) {
  // Sorting only among neighbours keeps their input and output in the cache.
  constexpr int64_t kWindow = 4096;
  starts_.reserve(lengths.size() + 1);
  for (int64_t first = 0; first < std::ssize(lengths); first += kWindow) {
    AddWindow(lengths, first, std::min<int64_t>(first + kWindow, lengths.size()), max_steps);
  }
  starts_.push_back(lengths.size());
}

// A counting sort. Empty and long sequences share the last bin, so that the long ones come at the
// end of a batch, where a Dealer's shares are small.
void LengthGroups::AddWindow(std::span<const int64_t> lengths, int first, int end, int max_steps) {
  const auto bin_of = [&](int index) { return std::min<uint64_t>(lengths[index] - 1, max_steps); };
  std::vector<int32_t> next(max_steps + 1);
  for (int index = first; index < end; ++index) ++next[bin_of(index)];
  std::exclusive_scan(next.begin(), next.end(), next.begin(), first);
  for (int index = first; index < end; ++index) order_[next[bin_of(index)]++] = index;

  for (int bin = 0, place = first; bin <= max_steps; ++bin) {
    while (place < next[bin]) {
      starts_.push_back(place);
      const int left = next[bin] - place;
      place += bin < max_steps && left >= Abreast::kLeastSequences ? std::min(left, kGroup) : 1;
    }
  }
}

}  // namespace viterbi::engine
