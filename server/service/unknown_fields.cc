#include "server/service/unknown_fields.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <cstdint>
#include <string>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"
#include "server/base/status.h"
#include "server/service/errors.h"

namespace viterbi::service {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::io::CodedInputStream;
using Wire = google::protobuf::internal::WireFormatLite;

// Follows a message's bytes beside its schema. Each method returns false at the first fault.
class Scanner {
 public:
  explicit Scanner(CodedInputStream& input) : input_(input) {}

  // Reads up to the input's current limit.
  bool ScanMessage(const Descriptor& type) {
    // How often each field has come, which is the index of a repeated one's next entry.
    absl::InlinedVector<int, 32> counts(type.field_count());
    uint32_t tag = input_.ReadTag();
    while (tag != 0) {
      const FieldDescriptor* field = FindField(type, tag);
      if (field == nullptr) return false;
      const bool plain = field->message_type() == nullptr && field->enum_type() == nullptr;
      // A list of a million tokens repeats one tag, which is looked up once.
      for (const uint32_t first = tag; tag == first; tag = input_.ReadTag()) {
        if (plain ? !Wire::SkipField(&input_, tag) : !ScanEntry(*field, tag, counts)) return false;
      }
    }
    return input_.ConsumedEntireMessage();
  }

  // The path to the fault, such as ".sequences[2].observations".
  const std::string& place() const { return place_; }
  // Empty if the bytes are malformed.
  const std::string& fault() const { return fault_; }

 private:
  const FieldDescriptor* FindField(const Descriptor& type, uint32_t tag) {
    const int number = Wire::GetTagFieldNumber(tag);
    const Wire::WireType given = Wire::GetTagWireType(tag);
    if (number == 0 || given > Wire::WIRETYPE_FIXED32) return nullptr;
    const FieldDescriptor* field = type.FindFieldByNumber(number);
    if (field != nullptr &&
        (given == Wire::WireTypeForFieldType(static_cast<Wire::FieldType>(field->type())) ||
         (given == Wire::WIRETYPE_LENGTH_DELIMITED && field->is_packable()))) {
      return field;
    }
    // The parser takes a known number with another type for an unknown field too.
    fault_ = absl::StrCat(
        "has a field with number ", number,
        field == nullptr ? "" : " and another type than `" + std::string(field->name()) + "`");
    return nullptr;
  }

  bool ScanEntry(const FieldDescriptor& field, uint32_t tag, auto& counts) {
    const int index = counts[field.index()]++;
    const bool delimited = Wire::GetTagWireType(tag) == Wire::WIRETYPE_LENGTH_DELIMITED;
    if (delimited ? ScanDelimited(field) : ScanEnum(field)) return true;
    const bool indexed = field.is_repeated() && field.message_type() != nullptr;
    place_ = absl::StrCat(".", field.name(), indexed ? absl::StrCat("[", index, "]") : "", place_);
    return false;
  }

  // A message, or a packed list of enum values.
  bool ScanDelimited(const FieldDescriptor& field) {
    int length = 0;
    if (!input_.ReadVarintSizeAsInt(&length) || length > input_.BytesUntilLimit()) return false;
    const auto [outer, depth_left] = input_.IncrementRecursionDepthAndPushLimit(length);
    if (depth_left < 0) return false;
    if (field.message_type() != nullptr && !ScanMessage(*field.message_type())) return false;
    while (field.enum_type() != nullptr && input_.BytesUntilLimit() > 0) {
      if (!ScanEnum(field)) return false;
    }
    input_.PopLimit(outer);
    input_.DecrementRecursionDepth();
    return true;
  }

  bool ScanEnum(const FieldDescriptor& field) {
    uint32_t bits = 0;
    if (!input_.ReadVarint32(&bits)) return false;
    const auto value = static_cast<int32_t>(bits);
    if (field.enum_type()->FindValueByNumber(value) != nullptr) return true;
    fault_ = absl::StrCat("(field number ", field.number(), ") has the value ", value);
    return false;
  }

  CodedInputStream& input_;
  std::string place_;
  std::string fault_;
};

}  // namespace

absl::Status CheckFieldsAreKnown(google::protobuf::io::ZeroCopyInputStream& bytes, int size,
                                 const Descriptor& type) {
  CodedInputStream input(&bytes);
  input.PushLimit(size);
  Scanner scanner(input);
  if (scanner.ScanMessage(type)) return absl::OkStatus();
  if (scanner.fault().empty()) return Malformed(type);
  return WithReason(
      absl::InvalidArgumentError(absl::StrCat(
          type.name(), scanner.place(), " ", scanner.fault(),
          ", which this server does not know; upgrade the server, or leave the field out")),
      "UNKNOWN_FIELD");
}

absl::Status Malformed(const Descriptor& type) {
  return RequestError(absl::StrCat("the message is not a valid ", type.full_name(),
                                   ": its bytes are malformed, or a string in it is not UTF-8"));
}

}  // namespace viterbi::service
