#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

#include "server/engine/stream_decoder.h"
#include "server/scheduler/work.h"

namespace viterbi::jobs {

// A stream's decoder, held to the memory that one stream may have.
class StreamJob final : private MemoryMeter {
 public:
  // `meter` must outlive the job. Past `max_bytes` the decoder fails with STREAM_MEMORY_LIMIT.
  StreamJob(std::shared_ptr<const engine::Model> model, const engine::StreamOptions& options,
            MemoryMeter& meter, size_t max_bytes);

  engine::StreamDecoder& decoder() { return decoder_; }

  // After the decoder's Push or Close: works in slices until that is done (true), or until enough
  // output has built up that it should be sent before going on (false).
  scheduler::Task<absl::StatusOr<bool>> Run(scheduler::Work& work);

 private:
  absl::Status Take(size_t bytes) override;
  void GiveBack(size_t bytes) override;

  MemoryMeter& meter_;
  const size_t max_bytes_;
  std::atomic<size_t> bytes_ = 0;
  // Last, since it gives its memory back as it goes.
  engine::StreamDecoder decoder_;
};

}  // namespace viterbi::jobs
