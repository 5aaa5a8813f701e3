#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "server/convert/model/model.h"
#include "server/engine/options.h"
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

// AppendNumbers' `columns` for `output`.
inline int64_t ColumnsOf(const CompiledModel& model, const engine::Output& output) {
  return output.shape == engine::Output::Shape::kPerStepAndState ? model.state_count : 0;
}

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

// Takes the first elements off `rest`: those that `budget` pays for, the last one even in part.
template <typename Element>
std::span<const Element> TakePiece(std::span<const Element>& rest, size_t element_bytes,
                                   int64_t& budget) {
  const size_t affordable = budget <= 0 ? 0 : (budget + element_bytes - 1) / element_bytes;
  const auto piece = rest.first(std::min(rest.size(), affordable));
  rest = rest.subspan(piece.size());
  budget -= static_cast<int64_t>(piece.size() * element_bytes);
  return piece;
}

}  // namespace viterbi::convert
