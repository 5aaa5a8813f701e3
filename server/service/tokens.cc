#include "server/service/tokens.h"

#include <openssl/crypto.h>

#include <algorithm>
#include <filesystem>
#include <mutex>
#include <string>
#include <tuple>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/read_file.h"
#include "server/base/status.h"
#include "server/convert/model/digest.h"
#include "server/service/telemetry/log.h"

namespace viterbi::service {
namespace {

std::string HashOf(absl::string_view token) {
  return convert::Sha256({token.data(), token.size()});
}

using Hashes = std::vector<std::string>;

absl::StatusOr<Hashes> HashLines(absl::string_view text, const std::string& origin) {
  Hashes hashes;
  int number = 0;
  for (const absl::string_view line :
       absl::StrSplit(absl::StripPrefix(text, "\xEF\xBB\xBF"), '\n')) {
    ++number;
    const absl::string_view token = absl::StripAsciiWhitespace(line);
    if (absl::StartsWith(token, "#")) continue;
    if (!std::ranges::all_of(token, absl::ascii_isgraph)) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "%s, line %d: a token is printable ASCII with no spaces, one to a line, saved as UTF-8",
          origin, number));
    }
    if (!token.empty()) hashes.push_back(HashOf(token));
  }
  return hashes;
}

// A file that is being written may end in the first letters of a token, such as "h". Accepting that
// as a token would let anyone in who guesses it.
absl::Status CheckFinished(absl::string_view text, const std::string& origin) {
  constexpr size_t kHardToGuess = 16;
  const absl::string_view last = absl::StripAsciiWhitespace(text.substr(text.rfind('\n') + 1));
  if (last.empty() || last.size() >= kHardToGuess || last[0] == '#') return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrFormat("%s looks half written: its last line has no end, and under %d characters",
                      origin, kHardToGuess));
}

// The tokens of one variable or one file.
struct Group {
  absl::StatusOr<Hashes> ReadFile() const {
    VITERBI_ASSIGN_OR_RETURN(const std::string text, viterbi::ReadFile(name, path));
    VITERBI_ASSIGN_OR_RETURN(Hashes hashes, HashLines(text, origin()));
    if (started && !hashes.empty() && std::ranges::count(in_force, hashes.back()) == 0) {
      VITERBI_RETURN_IF_ERROR(CheckFinished(text, origin()));
    }
    return hashes;
  }
  std::string origin() const { return path.empty() ? name : name + " " + path; }

  Access access;
  // The variable or the flag.
  std::string name;
  std::string path = {};
  Hashes in_force = {};
  bool started = false;
  // What the file gave last, and in how many reads in a row.
  absl::StatusOr<Hashes> last_read = Hashes();
  int64_t like_reads = 0;
};

}  // namespace

struct Tokens::State {
  // Guards each group's `in_force`.
  std::mutex mutex;
  std::vector<Group> groups;
};

absl::StatusOr<Tokens> Tokens::Load(const TokenSource& decode, const TokenSource& admin) {
  auto state = std::make_shared<State>();
  for (const auto& [source, flag, variable, access] :
       {std::tuple(&decode, "--token-file", "VITERBI_TOKEN", Access::kDecode),
        std::tuple(&admin, "--admin-token-file", "VITERBI_ADMIN_TOKEN", Access::kAdmin)}) {
    if (!source->value.empty()) {
      Group& group = state->groups.emplace_back(Group{access, variable});
      VITERBI_ASSIGN_OR_RETURN(group.in_force, HashLines(source->value, variable));
    }
    if (!source->file.empty()) {
      Group& group = state->groups.emplace_back(Group{access, flag, source->file});
      VITERBI_ASSIGN_OR_RETURN(group.in_force, group.ReadFile());
      group.started = true;
    }
  }
  for (const Group& group : state->groups) {
    if (group.in_force.empty())
      return absl::InvalidArgumentError(group.origin() + " holds no token");
  }
  return Tokens(state->groups.empty() ? nullptr : state);
}

void Tokens::Reload() const {
  if (empty()) return;
  for (Group& group : state_->groups) {
    // A pipe can be read only once.
    std::error_code ignored;
    if (group.path.empty() || std::filesystem::is_other(group.path, ignored)) continue;
    const absl::StatusOr<Hashes> read = group.ReadFile();
    group.like_reads = std::exchange(group.last_read, read) == read ? group.like_reads + 1 : 1;
    if (group.like_reads != 2) continue;
    if (!read.ok()) {
      Log(LogLevel::kWarning, "keeping the earlier tokens",
          {{"error", static_cast<std::string>(read.status().message())}});
    } else if (const std::lock_guard lock(state_->mutex); *read != group.in_force) {
      group.in_force = *read;
      Log(LogLevel::kInfo, "loaded the tokens",
          {{"file", group.path}, {"count", std::to_string(read->size())}});
    }
  }
}

absl::Status Tokens::Check(std::string_view header, Access needed) const {
  if (empty() || needed == Access::kPublic) return absl::OkStatus();
  constexpr absl::string_view kScheme = "Bearer ";
  const absl::string_view text(header.data(), header.size());
  if (!absl::StartsWithIgnoreCase(text, kScheme)) {
    return WithReason(
        absl::UnauthenticatedError("this server needs a token: send `authorization: Bearer TOKEN`"),
        "NO_TOKEN");
  }
  const std::string given = HashOf(absl::StripAsciiWhitespace(text.substr(kScheme.size())));
  Access granted = Access::kPublic;
  for (const std::lock_guard lock(state_->mutex); const Group& group : state_->groups) {
    for (const std::string& hash : group.in_force) {
      if (CRYPTO_memcmp(given.data(), hash.data(), given.size()) == 0) {
        granted = std::max(granted, group.access);
      }
    }
  }
  if (granted >= needed) return absl::OkStatus();
  if (granted == Access::kPublic) {
    return WithReason(absl::UnauthenticatedError("the token is not one of this server's"),
                      "BAD_TOKEN");
  }
  return WithReason(
      absl::PermissionDeniedError(
          "this token may decode, but changing models needs the admin token (--admin-token-file)"),
      "ADMIN_TOKEN_NEEDED");
}

}  // namespace viterbi::service
