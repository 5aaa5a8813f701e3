#pragma once

#include <malloc.h>

#include <algorithm>
#include <memory>

#include "server/base/status.h"
#include "server/engine/sequence_decoder.h"
#include "server/engine/stream_decoder.h"

// Runs the engine as the server does, without the server.

namespace viterbi::bench {

// The server keeps freed memory too, since faulting fresh pages in costs more than decoding.
inline void KeepFreedMemory() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
}

// Each gives the path's score.

inline absl::StatusOr<double> DecodeWhole(engine::SequenceDecoder& decoder,
                                          const engine::ObservationView& view) {
  VITERBI_RETURN_IF_ERROR(decoder.Start(view));
  while (true) {
    const absl::StatusOr<bool> done = decoder.Advance();
    if (!done.ok()) return done.status();
    if (*done) return decoder.result().best.log_probability;
  }
}

inline absl::StatusOr<double> DecodeInChunks(const std::shared_ptr<const engine::Model>& model,
                                             const engine::ObservationView& view,
                                             const engine::StreamOptions& options,
                                             int64_t chunk_steps) {
  engine::StreamDecoder decoder(model, options);
  while (true) {
    const int64_t step = decoder.next_step();
    const int64_t steps = std::min(chunk_steps, view.steps - step);
    steps > 0 ? decoder.Push(view.Slice(step, steps)) : decoder.Close();
    absl::StatusOr<bool> done = false;
    while (done.ok() && !*done) done = decoder.Advance();
    if (!done.ok()) return done.status();
    if (const auto score = decoder.TakeUpdate().log_probability) return *score;
  }
}

}  // namespace viterbi::bench
