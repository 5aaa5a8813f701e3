#include "viterbi/client/errors.h"

#include <string>

#include "absl/strings/cord.h"

namespace viterbi::client {
namespace {

constexpr char kPayloadUrl[] = "type.googleapis.com/viterbi.v1.Error";

}  // namespace

v1::Error ErrorOf(const absl::Status& status) {
  v1::Error error;
  const auto payload = status.GetPayload(kPayloadUrl);
  if (payload && !error.ParseFromString(static_cast<std::string>(*payload))) error.Clear();
  error.set_code(status.raw_code());
  error.set_message(static_cast<std::string>(status.message()));
  return error;
}

absl::Status StatusOf(const v1::Error& error) {
  absl::Status status(static_cast<absl::StatusCode>(error.code()), error.message());
  v1::Error details = error;
  details.clear_code();
  details.clear_message();
  status.SetPayload(kPayloadUrl, absl::Cord(details.SerializeAsString()));
  return status;
}

}  // namespace viterbi::client
