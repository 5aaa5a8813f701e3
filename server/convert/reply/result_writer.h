#pragma once

#include "server/base/sliced.h"
#include "server/convert/reply/results.h"

namespace viterbi::convert {

// Fills an empty `message`. `memory` grows by all that it is to hold, before any of it is written.
// Fails with REPLY_TOO_LARGE or the meter's refusal. Everything given must outlive the work.
Sliced WriteResult(const CompiledModel& model, v1::PathFormat format,
                   const engine::SequenceResult& result, v1::DecodeResult& message,
                   Reservation& memory);

}  // namespace viterbi::convert
