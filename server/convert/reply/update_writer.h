#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "server/convert/reply/results.h"
#include "server/engine/options.h"

namespace viterbi::convert {

// What UpdateWriter puts in one reply. With a checkpoint it stays under gRPC's default 4 MiB.
inline constexpr size_t kReplyBytes = size_t{1} << 20;

// Cuts a stream's update into replies of at most kReplyBytes, serialised. The caller adds the
// model's name, `end_of_chunk` and `resume_point`.
class UpdateWriter {
 public:
  // `model` must outlive the writer.
  UpdateWriter(const CompiledModel& model, v1::PathFormat format, engine::StreamUpdate update);
  UpdateWriter(const UpdateWriter&) = delete;
  UpdateWriter& operator=(const UpdateWriter&) = delete;

  // Fills an empty `reply` with the next piece. True if it is the last. There is always one.
  bool Next(v1::StreamingDecodeResponse& reply);

 private:
  const CompiledModel& model_;
  v1::PathFormat format_;
  const engine::StreamUpdate update_;
  // What is still to be sent of each of the update's fields.
  std::span<const engine::StateId> settled_ = update_.settled;
  std::span<const int64_t> forced_ = update_.forced;
  std::span<const engine::StepRange> missing_ = update_.missing;
  std::span<const engine::StateId> provisional_ = update_.provisional;
  std::array<std::span<const double>, std::size(engine::kOutputs)> outputs_;
};

}  // namespace viterbi::convert
