#pragma once

#include <string>
#include <vector>

#include "google/protobuf/descriptor.h"
#include "google/protobuf/message.h"
#include "google/protobuf/reflection.h"
#include "viterbi/v1/array.pb.h"

// Model files, digests and size estimates walk a Model by reflection, so a new field or emission
// family needs no code in them.
namespace viterbi::convert {

using Field = google::protobuf::FieldDescriptor;
using Message = google::protobuf::Message;

enum class FieldKind { kArray, kGroup, kNames, kName, kFlag, kChoice };

inline FieldKind KindOf(const Field& field) {
  switch (field.cpp_type()) {
    case Field::CPPTYPE_MESSAGE:
      return field.message_type() == v1::Array::descriptor() ? FieldKind::kArray
                                                             : FieldKind::kGroup;
    case Field::CPPTYPE_STRING:
      return field.is_repeated() ? FieldKind::kNames : FieldKind::kName;
    case Field::CPPTYPE_BOOL:
      return FieldKind::kFlag;
    default:
      return FieldKind::kChoice;
  }
}

// The names that a message or a oneof offers.
template <typename Descriptor>
std::vector<std::string> NamesOf(const Descriptor& type) {
  std::vector<std::string> names(type.field_count());
  for (int i = 0; i < type.field_count(); ++i) names[i] = type.field(i)->name();
  return names;
}

// Without the first value, which means that none was chosen.
inline std::vector<std::string> NamesOf(const google::protobuf::EnumDescriptor& type) {
  std::vector<std::string> names(type.value_count() - 1);
  for (int i = 1; i < type.value_count(); ++i) names[i - 1] = type.value(i)->name();
  return names;
}

// In the order of their numbers.
inline std::vector<const Field*> GivenFields(const Message& message) {
  std::vector<const Field*> fields;
  message.GetReflection()->ListFields(message, &fields);
  return fields;
}

inline const Message& GroupIn(const Message& message, const Field& field) {
  return message.GetReflection()->GetMessage(message, &field);
}

inline const v1::Array& ArrayIn(const Message& message, const Field& field) {
  return static_cast<const v1::Array&>(GroupIn(message, field));
}

inline auto NamesIn(const Message& message, const Field& field) {
  return message.GetReflection()->GetRepeatedFieldRef<std::string>(message, &field);
}

}  // namespace viterbi::convert
