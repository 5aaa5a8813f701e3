#pragma once

#include <string>

#include "absl/status/status.h"
#include "viterbi/client/client.h"

namespace viterbi::cli {

// Each prints its result on stdout. A `model` is NAME, NAME@VERSION or NAME@sha256:DIGEST.

// `path` may be gzipped, or "-" for stdin.
absl::Status RunRegister(const client::Client& client, const std::string& name,
                         const std::string& path);
// The latest version of every model, or all versions of `name`.
absl::Status RunList(const client::Client& client, const std::string& name);
absl::Status RunShow(const client::Client& client, const std::string& model);
absl::Status RunExport(const client::Client& client, const std::string& model);
// A bare NAME means all of its versions.
absl::Status RunDelete(const client::Client& client, const std::string& model);
absl::Status RunHealth(const client::Client& client);

}  // namespace viterbi::cli
