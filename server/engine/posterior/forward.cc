#include "server/engine/posterior/forward.h"

#include <algorithm>

#include "server/engine/numeric/weight_rows.h"

namespace viterbi::engine {

Forward::Forward(const Model& model, const Input& input, const Options& options, Pace& pace,
                 MemoryMeter* meter)
    : model_(model),
      options_(options),
      pace_(pace),
      recurrence_(model, input, meter),
      trellis_(recurrence_, model.stride(), {}, pace, meter),
      shares_(meter),
      filtered_(meter) {}

absl::Status Forward::Restart(const StartRow& start) {
  VITERBI_RETURN_IF_ERROR(trellis_.Restart(start));
  return shares_.Fit(model_.stride());
}

Sliced Forward::Consume(int64_t end) {
  co_await recurrence_.Prepare(pace_);
  // Few enough steps that their records stay in the cache.
  const int64_t piece = std::max<int64_t>(1, (64 << 10) / trellis_.record_bytes());
  while (trellis_.end() < end) {
    const int64_t first = trellis_.end();
    const int64_t stop = std::min(end, first + piece);
    co_await trellis_.Extend(stop, options_.keeps_records ? end : stop);
    if (options_.gives_filtered) {
      co_await AppendFiltered(first);
      co_await pace_.Spend((trellis_.end() - first) * (20 + 2 * model_.states()));
    }
    if (!options_.keeps_records) trellis_.DropBefore(trellis_.end());
  }
}

absl::Status Forward::AppendFiltered(int64_t first) {
  const int states = model_.states();
  const Trellis::Segment& segment = trellis_.segment(trellis_.segment_count() - 1);
  VITERBI_RETURN_IF_ERROR(filtered_.MakeRoom((segment.end() - first) * states));
  for (int64_t step = first; step < segment.end(); ++step) {
    const std::byte* record = &segment.records[(step - segment.first) * trellis_.record_bytes()];
    Normalize(reinterpret_cast<const double*>(record), nullptr, states, shares_.data());
    filtered_.items.insert(filtered_.items.end(), shares_.data(), shares_.data() + states);
  }
  return absl::OkStatus();
}

}  // namespace viterbi::engine
