#pragma once

#include <optional>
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

// kGroup is any other message than an Array, and kGroups a list of them.
enum class FieldKind { kArray, kGroup, kGroups, kNames, kName, kFlag, kChoice };

// Nothing for a kind of field that the walkers do not know, such as a bare number. A test checks
// that Model has none.
inline std::optional<FieldKind> FindKind(const Field& field) {
  const bool is_array = field.message_type() == v1::Array::descriptor();
  if (field.cpp_type() == Field::CPPTYPE_MESSAGE && !is_array) {
    return field.is_repeated() ? FieldKind::kGroups : FieldKind::kGroup;
  }
  if (field.type() == Field::TYPE_STRING) {
    return field.is_repeated() ? FieldKind::kNames : FieldKind::kName;
  }
  if (field.is_repeated()) return std::nullopt;
  if (is_array) return FieldKind::kArray;
  if (field.type() == Field::TYPE_BOOL) return FieldKind::kFlag;
  if (field.type() == Field::TYPE_ENUM) return FieldKind::kChoice;
  return std::nullopt;
}

// NOLINTNEXTLINE(bugprone-unchecked-optional-access): see FindKind.
inline FieldKind KindOf(const Field& field) { return FindKind(field).value(); }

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

// The messages in a field that is given: none, one or a list.
inline std::vector<const Message*> MessagesIn(const Message& message, const Field& field) {
  if (field.message_type() == nullptr) return {};
  if (!field.is_repeated()) return {&GroupIn(message, field)};
  const auto& reflection = *message.GetReflection();
  std::vector<const Message*> list(reflection.FieldSize(message, &field));
  for (int i = 0; i < std::ssize(list); ++i) {
    list[i] = &reflection.GetRepeatedMessage(message, &field, i);
  }
  return list;
}

inline const v1::Array& ArrayIn(const Message& message, const Field& field) {
  return static_cast<const v1::Array&>(GroupIn(message, field));
}

inline auto NamesIn(const Message& message, const Field& field) {
  return message.GetReflection()->GetRepeatedFieldRef<std::string>(message, &field);
}

}  // namespace viterbi::convert
