#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "server/convert/model/model.h"
#include "server/engine/sequence_decoder.h"
#include "viterbi/v1/decode_service.pb.h"

// The fields that replies are made of, and their sizes.
namespace viterbi::convert {

// Adds `states`, the first of which is at `first_step`, to the field of `path` that `format`
// selects. A run that reaches `first_step` goes on.
void AppendPath(const CompiledModel& model, v1::PathFormat format,
                std::span<const engine::StateId> states, int64_t first_step, v1::Path& path);

// Adds numbers to `array`, packed as float64 if `format` is PACKED, and keeps its shape right: flat
// if `columns` is 0 or the numbers are not whole rows, else rows × columns.
void AppendNumbers(v1::PathFormat format, std::span<const double> numbers, int64_t columns,
                   v1::Array& array);

void AppendRanges(std::span<const engine::StepRange> ranges,
                  google::protobuf::RepeatedPtrField<v1::StepRange>& messages);

// The most that one step adds to a Path, in memory or serialised. RUNS usually take far less.
size_t PathBytesPerStep(const CompiledModel& model, v1::PathFormat format);

// What a small message or a string takes on the heap, with the pointer to it.
inline constexpr size_t kElementBytes = 64;

// The size of a reply, or of a part of one.
struct ReplySize {
  ReplySize& operator+=(const ReplySize& other) {
    memory_bytes += other.memory_bytes;
    wire_bytes += other.wire_bytes;
    return *this;
  }

  // What the message counts for.
  size_t memory_bytes = 0;
  // Serialised, it takes at least this, and no more than `memory_bytes`.
  size_t wire_bytes = 0;
};

// Reads the states for NAMES and RUNS only.
ReplySize SizeOfPath(const CompiledModel& model, v1::PathFormat format,
                     std::span<const engine::StateId> states);

// What the result for `steps` takes whatever the paths, if there are as many as n_best asks for.
ReplySize LeastSizeOfResult(const CompiledModel& model, v1::PathFormat format,
                            const engine::SequenceOptions& options, int64_t steps);

// RESOURCE_EXHAUSTED (REPLY_TOO_LARGE) past the 2 GiB that a message can hold.
absl::Status CheckFitsInMessage(size_t wire_bytes);

// The elements from `next` on that `budget` pays for, the last one even in part. Advances both.
template <typename Element>
std::span<const Element> TakePiece(std::span<const Element> all, size_t& next, size_t element_bytes,
                                   int64_t& budget) {
  const size_t affordable = budget <= 0 ? 0 : (budget + element_bytes - 1) / element_bytes;
  const auto piece = all.subspan(next, std::min(all.size() - next, affordable));
  next += piece.size();
  budget -= static_cast<int64_t>(piece.size() * element_bytes);
  return piece;
}

}  // namespace viterbi::convert
