#include "client/cpp/credentials.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/loopback.h"
#include "common/read_file.h"
#include "common/status_macros.h"

namespace viterbi::client {
namespace {

// gRPC reports a wrong file only as a failure to connect, so the commonest mix-ups are caught here.
absl::Status ReadPem(const std::string& path, const char* what, const char* label,
                     std::string& pem) {
  if (path.empty()) return absl::OkStatus();
  VITERBI_ASSIGN_OR_RETURN(pem, ReadFile(absl::StrCat("the ", what, " file"), path));
  if (absl::StrContains(pem, absl::StrCat(label, "-----"))) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("the ", what, " file ", path, " holds no ", label, " in PEM form"));
}

absl::Status ReadAuthorization(const ClientOptions& options, std::string& authorization) {
  std::string text = options.token;
  if (!options.token_file.empty()) {
    VITERBI_ASSIGN_OR_RETURN(text, ReadFile("the token file", options.token_file));
  } else if (text.empty()) {
    return absl::OkStatus();
  }
  const absl::string_view token =
      absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xEF\xBB\xBF"));
  if (token.empty() || !std::ranges::all_of(token, absl::ascii_isgraph)) {
    return absl::InvalidArgumentError(absl::StrCat(
        options.token_file.empty() ? "the token" : "the token file ", options.token_file,
        " must hold one word of printable ASCII, with no spaces or further lines"));
  }
  authorization = absl::StrCat("Bearer ", token);
  return absl::OkStatus();
}

}  // namespace

bool IsLoopback(std::string_view target) {
  absl::string_view rest(target.data(), target.size());
  if (absl::StartsWith(rest, "unix:") || absl::StartsWith(rest, "unix-abstract:")) return true;
  if (absl::ConsumePrefix(&rest, "ipv4:") || absl::ConsumePrefix(&rest, "ipv6:")) {
    const std::vector<absl::string_view> addresses = absl::StrSplit(rest, ',');
    return std::ranges::all_of(addresses, IsLoopbackHost);
  }
  return IsLoopbackHost(absl::StripPrefix(rest, "dns:///"));
}

absl::StatusOr<Credentials> ReadCredentials(const ClientOptions& options) {
  if (options.tls_cert_file.empty() != options.tls_key_file.empty()) {
    return absl::InvalidArgumentError(
        "mutual TLS needs both a certificate (--tls-cert) and its key (--tls-key)");
  }
  Credentials credentials;
  credentials.tls = options.tls || !options.tls_ca_file.empty() || !options.tls_cert_file.empty();
  VITERBI_RETURN_IF_ERROR(
      ReadPem(options.tls_ca_file, "TLS CA", "CERTIFICATE", credentials.ca_pem));
  VITERBI_RETURN_IF_ERROR(
      ReadPem(options.tls_cert_file, "TLS certificate", "CERTIFICATE", credentials.cert_pem));
  VITERBI_RETURN_IF_ERROR(
      ReadPem(options.tls_key_file, "TLS key", "PRIVATE KEY", credentials.key_pem));
  VITERBI_RETURN_IF_ERROR(ReadAuthorization(options, credentials.authorization));
  if (!credentials.authorization.empty() && !credentials.tls && !options.allow_cleartext_token &&
      !IsLoopback(options.address)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the token would travel to ", options.address,
        " in clear text; use TLS (--tls), or --allow-cleartext-token on a network that you trust"));
  }
  return credentials;
}

}  // namespace viterbi::client
