#pragma once

#include <array>

#include "google/protobuf/descriptor.h"
#include "server/engine/options.h"
#include "viterbi/v1/array.pb.h"

namespace viterbi::convert {

// The field of `Message` that has the name of `output`, which is one of engine::kOutputs.
template <typename Message>
const google::protobuf::FieldDescriptor* FieldOf(const engine::Output& output) {
  static const auto fields = [] {
    std::array<const google::protobuf::FieldDescriptor*, std::size(engine::kOutputs)> found{};
    for (size_t index = 0; index < found.size(); ++index) {
      found[index] = Message::descriptor()->FindFieldByName(engine::kOutputs[index].name);
    }
    return found;
  }();
  return fields[&output - engine::kOutputs];
}

template <typename Request>
bool IsAsked(const Request& request, const engine::Output& output) {
  return Request::GetReflection()->GetBool(request, FieldOf<Request>(output));
}

template <typename Reply>
v1::Array& ArrayOf(Reply& reply, const engine::Output& output) {
  return *static_cast<v1::Array*>(
      Reply::GetReflection()->MutableMessage(&reply, FieldOf<Reply>(output)));
}

}  // namespace viterbi::convert
