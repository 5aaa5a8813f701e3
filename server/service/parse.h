#pragma once

#include <google/protobuf/message.h>

#include <functional>
#include <span>
#include <string_view>

#include "absl/status/status.h"
#include "server/base/memory.h"
#include "server/scheduler/work.h"

namespace viterbi::service {

// Parses a request, in the pieces in which it arrived, into `message`, which must be on an arena.
// `free_piece` is told the index of each piece that is no longer needed.
//
// Two bytes on the wire can become a hundred in memory, so `memory` grows as the message does, and
// ends at what it holds. Gives up early if `memory` is refused or `work` is stopped.
// INVALID_ARGUMENT if the bytes are malformed, or if a viterbi.v1 message has an unknown field.
absl::Status Parse(std::span<const std::string_view> pieces,
                   const std::function<void(size_t index)>& free_piece,
                   google::protobuf::Message& message, Reservation& memory,
                   const scheduler::Work& work);

}  // namespace viterbi::service
