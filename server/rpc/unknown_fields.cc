#include "server/rpc/unknown_fields.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <cstdint>

namespace viterbi::rpc {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::io::CodedInputStream;
using Wire = google::protobuf::internal::WireFormatLite;

// Null also for a known number in the wrong encoding, as for the parser.
const FieldDescriptor* FieldOf(const Descriptor& type, uint32_t tag) {
  const FieldDescriptor* field = type.FindFieldByNumber(Wire::GetTagFieldNumber(tag));
  if (field == nullptr) return nullptr;
  const Wire::WireType given = Wire::GetTagWireType(tag);
  const bool fits =
      given == Wire::WireTypeForFieldType(static_cast<Wire::FieldType>(field->type())) ||
      (given == Wire::WIRETYPE_LENGTH_DELIMITED && field->is_packable());
  return fits ? field : nullptr;
}

// Up to the first malformed field, at which the parser stops too.
size_t CountUnknown(CodedInputStream& input, const Descriptor& type) {
  size_t count = 0;
  const FieldDescriptor* field = nullptr;
  const Descriptor* nested = nullptr;
  for (uint32_t tag = 0, previous = 0; (tag = input.ReadTag()) != 0; previous = tag) {
    if (tag != previous) {
      field = FieldOf(type, tag);
      nested = field == nullptr ? nullptr : field->message_type();
    }
    if (nested != nullptr) {
      const CodedInputStream::Limit outer = input.ReadLengthAndPushLimit();
      count += CountUnknown(input, *nested);
      input.PopLimit(outer);
      continue;
    }
    const int start = input.CurrentPosition();
    const bool skipped = Wire::SkipField(&input, tag);
    if (field == nullptr) {
      // A group holds fields of its own, each of at least two bytes.
      const bool group = Wire::GetTagWireType(tag) == Wire::WIRETYPE_START_GROUP;
      count += 1 + (group ? (input.CurrentPosition() - start) / 2 : 0);
    }
    if (!skipped) break;
  }
  return count;
}

}  // namespace

size_t UnknownFieldBytes(grpc::ByteBuffer& bytes, const Descriptor& type) {
  // Its entry in a list that is doubling, and a string.
  constexpr size_t kBytesEach = 96;
  grpc::ProtoBufferReader reader(&bytes);
  CodedInputStream input(&reader);
  return CountUnknown(input, type) * kBytesEach;
}

}  // namespace viterbi::rpc
