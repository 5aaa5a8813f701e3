#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "server/convert/model.h"
#include "server/engine/sequence_decoder.h"
#include "server/engine/stream_decoder.h"
#include "viterbi/v1/decode_service.pb.h"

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

// Fills a DecodeResult in short pieces of work. Everything given must outlive the writer.
class ResultWriter {
 public:
  // `memory` grows before `message` does, by what the message holds in memory. Serialised, it is
  // no larger.
  ResultWriter(const CompiledModel& model, v1::PathFormat format,
               const engine::SequenceResult& result, v1::DecodeResult& message,
               engine::Reservation& memory)
      : model_(model), format_(format), result_(result), message_(message), memory_(memory) {}

  // Works for about 100 µs at most. True once the message is whole. Fails only if the meter
  // refuses.
  absl::StatusOr<bool> Advance();

 private:
  enum Part { kBestPath, kMissing, kConfidence, kPosteriors, kFiltered, kFirstOfBestPaths };

  absl::StatusOr<bool> WritePath(std::span<const engine::StateId> states, v1::Path& path);
  absl::StatusOr<bool> WriteNumbers(std::span<const double> numbers, int64_t columns,
                                    v1::Array& array);
  absl::StatusOr<bool> WriteMissing();
  absl::StatusOr<bool> WritePart();

  const CompiledModel& model_;
  v1::PathFormat format_;
  const engine::SequenceResult& result_;
  v1::DecodeResult& message_;
  engine::Reservation& memory_;
  // The field being written, the elements of it that are done, and the work left in this Advance.
  size_t part_ = 0;
  size_t written_ = 0;
  int64_t work_left_ = 0;
};

// What UpdateWriter puts in one reply. With a checkpoint it stays under gRPC's default 4 MiB.
inline constexpr size_t kReplyBytes = size_t{1} << 20;

// Cuts a stream's update into replies of at most kReplyBytes, serialised. The caller adds the
// model's name, `end_of_chunk` and `resume_point`.
class UpdateWriter {
 public:
  // `model` must outlive the writer.
  UpdateWriter(const CompiledModel& model, v1::PathFormat format, engine::StreamUpdate update)
      : model_(model), format_(format), update_(std::move(update)) {}

  // Fills an empty `reply` with the next piece. True if it is the last. There is always one.
  bool Next(v1::StreamingDecodeResponse& reply);

 private:
  const CompiledModel& model_;
  v1::PathFormat format_;
  engine::StreamUpdate update_;
  // The elements of each of the update's fields that are sent.
  size_t settled_ = 0;
  size_t forced_ = 0;
  size_t filtered_ = 0;
  size_t missing_ = 0;
  size_t provisional_ = 0;
};

}  // namespace viterbi::convert
