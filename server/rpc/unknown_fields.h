#pragma once

#include <google/protobuf/descriptor.h>
#include <grpcpp/support/byte_buffer.h>

#include <cstddef>

namespace viterbi::rpc {

// The most memory, beyond their own bytes, that parsing `bytes` as `type` gives to fields that the
// schema lacks. Protobuf keeps each in an object of its own, off the arena, so two bytes on the
// wire can take 64. Skips strings and packed numbers unread. `type` must not contain itself.
size_t UnknownFieldBytes(grpc::ByteBuffer& bytes, const google::protobuf::Descriptor& type);

}  // namespace viterbi::rpc
