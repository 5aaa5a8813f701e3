#include "client/cli/model_reference.h"

#include <string>

#include "common/text.h"

namespace viterbi::cli {

absl::StatusOr<v1::GetModelRequest> ParseModelReference(std::string_view text, v1::ModelView view) {
  const size_t at = text.find('@');
  const std::string_view pin = at == std::string_view::npos ? "" : text.substr(at + 1);
  const std::optional<int64_t> version = ParseIndex(pin);
  if (!IsUtf8(text) || (at != std::string_view::npos && !version && !pin.starts_with("sha256:"))) {
    return absl::InvalidArgumentError(Quoted(text) +
                                      " is not NAME, NAME@VERSION or NAME@sha256:DIGEST");
  }
  v1::GetModelRequest request;
  request.set_name(std::string(text.substr(0, at)));
  request.set_view(view);
  if (version) {
    request.set_version(*version);
  } else {
    request.set_digest(std::string(pin));
  }
  return request;
}

}  // namespace viterbi::cli
