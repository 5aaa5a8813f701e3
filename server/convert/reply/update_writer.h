#pragma once

#include <cstddef>
#include <utility>

#include "server/convert/reply/results.h"
#include "server/engine/stream_decoder.h"

namespace viterbi::convert {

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
  const engine::StreamUpdate update_;
  // The elements of each of the update's fields that are sent.
  size_t settled_ = 0;
  size_t forced_ = 0;
  size_t filtered_ = 0;
  size_t missing_ = 0;
  size_t provisional_ = 0;
};

}  // namespace viterbi::convert
