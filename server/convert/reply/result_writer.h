#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "server/convert/reply/results.h"

namespace viterbi::convert {

// Fills a DecodeResult in short pieces of work. Everything given must outlive the writer.
class ResultWriter {
 public:
  // `memory` grows by all that `message` is to hold, before any of it is written.
  ResultWriter(const CompiledModel& model, v1::PathFormat format,
               const engine::SequenceResult& result, v1::DecodeResult& message, Reservation& memory)
      : model_(model), format_(format), result_(result), message_(message), memory_(memory) {}

  // Works for about 100 µs at most. True once the message is whole. Fails with REPLY_TOO_LARGE or
  // the meter's refusal.
  absl::StatusOr<bool> Advance();

 private:
  enum Part { kBestPath, kMissing, kConfidence, kPosteriors, kFiltered, kFirstOfBestPaths };

  // Each goes on from `part_` and `next_` until `work_left_` is spent, and is true at its end.
  bool MeasurePaths();
  bool WritePart();
  bool WritePath(std::span<const engine::StateId> states, v1::Path& path);
  bool WriteNumbers(std::span<const double> numbers, int64_t columns, v1::Array& array);

  absl::Status Reserve();

  const CompiledModel& model_;
  v1::PathFormat format_;
  const engine::SequenceResult& result_;
  v1::DecodeResult& message_;
  Reservation& memory_;
  ReplySize size_;
  bool reserved_ = false;
  // The path being measured or the field being written, and its first element that is not done.
  size_t part_ = 0;
  size_t next_ = 0;
  int64_t work_left_ = 0;
};

}  // namespace viterbi::convert
