#pragma once

#include <google/protobuf/message_lite.h>
#include <grpcpp/support/byte_buffer.h>

#include "absl/status/statusor.h"
#include "server/base/memory.h"
#include "server/scheduler/work.h"

// Between gRPC's bytes and messages, within the memory budget.
namespace viterbi::grpc_transport {

// Empties `bytes` into `message`, which must be on an arena. Two bytes on the wire can become a
// hundred in memory, so `memory` grows as the message does, and ends at what it holds. Gives up
// early if `memory` is refused or `work` is stopped. INVALID_ARGUMENT if the bytes are malformed,
// or if a viterbi.v1 message has a field that the server does not know.
absl::Status Parse(grpc::ByteBuffer& bytes, google::protobuf::MessageLite& message,
                   Reservation& memory, const scheduler::Work& work);

// `memory` is set to the result's size.
absl::Status Serialize(const google::protobuf::MessageLite& message, grpc::ByteBuffer& bytes,
                       Reservation& memory);

}  // namespace viterbi::grpc_transport
