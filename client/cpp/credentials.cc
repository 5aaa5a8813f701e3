#include "client/cpp/credentials.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <sstream>
#include <system_error>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/status_macros.h"

namespace viterbi::client {
namespace {

absl::Status ReadFile(const std::string& path, const char* what, std::string& content) {
  std::ifstream file(path, std::ios::binary);
  if (!file) {
    return absl::InvalidArgumentError(absl::StrCat("cannot read the ", what, " file ", path, ": ",
                                                   std::generic_category().message(errno)));
  }
  content = (std::ostringstream() << file.rdbuf()).str();
  return absl::OkStatus();
}

// gRPC reports a wrong file only as a failure to connect, so the commonest mix-ups are caught here.
absl::Status ReadPem(const std::string& path, const char* what, const char* label,
                     std::string& pem) {
  if (path.empty()) return absl::OkStatus();
  VITERBI_RETURN_IF_ERROR(ReadFile(path, what, pem));
  if (absl::StrContains(pem, absl::StrCat(label, "-----"))) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("the ", what, " file ", path, " holds no ", label, " in PEM form"));
}

absl::Status ReadAuthorization(const ClientOptions& options, std::string& authorization) {
  std::string text = options.token;
  if (!options.token_file.empty()) {
    VITERBI_RETURN_IF_ERROR(ReadFile(options.token_file, "token", text));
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

bool IsLoopbackHost(absl::string_view host_and_port) {
  const bool bracketed = absl::ConsumePrefix(&host_and_port, "[");
  const size_t end = bracketed ? host_and_port.find(']') : host_and_port.rfind(':');
  const std::string host(host_and_port.substr(0, end));
  if (in_addr v4{}; inet_pton(AF_INET, host.c_str(), &v4) == 1) {
    return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
  }
  if (in6_addr v6{}; inet_pton(AF_INET6, host.c_str(), &v6) == 1) return IN6_IS_ADDR_LOOPBACK(&v6);
  return absl::EqualsIgnoreCase(host, "localhost");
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
