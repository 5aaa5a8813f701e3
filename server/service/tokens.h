#pragma once

#include <memory>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "server/service/options.h"

namespace viterbi::service {

// Who may make a call. Each includes the ones before it.
enum class Access { kPublic, kDecode, kAdmin };

// The bearer tokens that the server accepts. No message holds one. Copies share them, and any
// number of threads may check.
class Tokens {
 public:
  // A file holds a token on each line, so that a new one can be let in before the old one goes.
  static absl::StatusOr<Tokens> Load(const TokenSource& decode, const TokenSource& admin);

  // Reads the files again, and takes up a change once two calls in a row have seen it, since a file
  // may be half written. An emptied file lets nobody in. One that is unreadable or malformed keeps
  // its earlier tokens, with a warning. Call from one thread.
  void Reload() const;

  // True if no tokens were given at the start: everyone then has every access.
  bool empty() const { return state_ == nullptr; }

  // Checks an `authorization` header, in a time that does not depend on the server's tokens.
  // UNAUTHENTICATED (NO_TOKEN, BAD_TOKEN) or PERMISSION_DENIED (ADMIN_TOKEN_NEEDED).
  absl::Status Check(std::string_view header, Access needed) const;

 private:
  struct State;
  explicit Tokens(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace viterbi::service
