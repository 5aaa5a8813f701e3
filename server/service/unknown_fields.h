#pragma once

#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/zero_copy_stream.h>

#include "absl/status/status.h"

namespace viterbi::service {

// Reads `size` bytes of a serialized `type`, and refuses the first field or enum value that the
// schema lacks, at any depth: INVALID_ARGUMENT (UNKNOWN_FIELD). Protobuf would ignore it, so an old
// replica would answer a new option's request as if the option had not been set.
//
// Call it before parsing, in which two bytes of an unknown field take 64 of memory. It skips
// strings and packed numbers unread. Bytes that it cannot follow give Malformed(type).
absl::Status CheckFieldsAreKnown(google::protobuf::io::ZeroCopyInputStream& bytes, int size,
                                 const google::protobuf::Descriptor& type);

// INVALID_ARGUMENT (BAD_REQUEST).
absl::Status Malformed(const google::protobuf::Descriptor& type);

}  // namespace viterbi::service
