#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/rpc/options.h"

namespace viterbi::rpc {

// Who may make a call. Each includes the ones before it.
enum class Access { kPublic, kDecode, kAdmin };

// The bearer tokens that the server accepts. It keeps only their hashes, and no message holds one.
class Tokens {
 public:
  // A file holds a token on each line, so that a new one can be let in before the old one goes.
  static absl::StatusOr<Tokens> Load(const TokenSource& decode, const TokenSource& admin);

  // With no tokens, everyone has every access.
  bool empty() const { return hashes_.empty(); }

  // Checks an `authorization` header, in a time that does not depend on the server's tokens.
  // UNAUTHENTICATED (NO_TOKEN, BAD_TOKEN) or PERMISSION_DENIED (ADMIN_TOKEN_NEEDED).
  absl::Status Check(std::string_view header, Access needed) const;

 private:
  struct Hash {
    std::string sha256;
    Access access;
  };

  absl::Status Add(std::string_view lines, const std::string& source, Access access);

  std::vector<Hash> hashes_;
};

}  // namespace viterbi::rpc
