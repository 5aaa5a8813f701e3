#include "server/rpc/tokens.h"

#include <openssl/crypto.h>

#include <algorithm>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "server/convert/digest.h"
#include "server/engine/errors.h"
#include "server/rpc/files.h"

namespace viterbi::rpc {
namespace {

std::string HashOf(absl::string_view token) {
  return convert::Sha256({token.data(), token.size()});
}

}  // namespace

absl::StatusOr<Tokens> Tokens::Load(const TokenSource& decode, const TokenSource& admin) {
  Tokens tokens;
  for (const auto& [source, flag, variable, access] :
       {std::tuple(&decode, "--token-file", "VITERBI_TOKEN", Access::kDecode),
        std::tuple(&admin, "--admin-token-file", "VITERBI_ADMIN_TOKEN", Access::kAdmin)}) {
    if (!source->value.empty())
      VITERBI_RETURN_IF_ERROR(tokens.Add(source->value, variable, access));
    if (source->file.empty()) continue;
    const absl::StatusOr<std::string> text = ReadFlagFile(flag, source->file);
    if (!text.ok()) return text.status();
    VITERBI_RETURN_IF_ERROR(tokens.Add(*text, flag + (" " + source->file), access));
  }
  return tokens;
}

absl::Status Tokens::Add(std::string_view lines, const std::string& source, Access access) {
  const size_t earlier = hashes_.size();
  const absl::string_view text = absl::StripPrefix({lines.data(), lines.size()}, "\xEF\xBB\xBF");
  int number = 0;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    const absl::string_view token = absl::StripAsciiWhitespace(line);
    if (!std::ranges::all_of(token, absl::ascii_isgraph)) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "%s, line %d: a token is printable ASCII with no spaces, one to a line, saved as UTF-8",
          source, number));
    }
    if (!token.empty()) hashes_.push_back({HashOf(token), access});
  }
  if (hashes_.size() == earlier) return absl::InvalidArgumentError(source + " holds no token");
  return absl::OkStatus();
}

absl::Status Tokens::Check(std::string_view header, Access needed) const {
  if (empty() || needed == Access::kPublic) return absl::OkStatus();
  constexpr absl::string_view kScheme = "Bearer ";
  const absl::string_view text(header.data(), header.size());
  if (!absl::StartsWithIgnoreCase(text, kScheme)) {
    return engine::WithReason(
        absl::UnauthenticatedError("this server needs a token: send `authorization: Bearer TOKEN`"),
        "NO_TOKEN");
  }
  const std::string given = HashOf(absl::StripAsciiWhitespace(text.substr(kScheme.size())));
  Access granted = Access::kPublic;
  for (const Hash& hash : hashes_) {
    if (CRYPTO_memcmp(given.data(), hash.sha256.data(), given.size()) == 0) {
      granted = std::max(granted, hash.access);
    }
  }
  if (granted >= needed) return absl::OkStatus();
  if (granted == Access::kPublic) {
    return engine::WithReason(absl::UnauthenticatedError("the token is not one of this server's"),
                              "BAD_TOKEN");
  }
  return engine::WithReason(
      absl::PermissionDeniedError(
          "this token may decode, but changing models needs the admin token (--admin-token-file)"),
      "ADMIN_TOKEN_NEEDED");
}

}  // namespace viterbi::rpc
