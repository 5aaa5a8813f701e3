#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>

#include "server/registry/registry.h"

namespace viterbi::service {

struct TlsOptions {
  // Paths of PEM files. Without `certificate`, the server speaks clear text.
  std::string certificate;
  std::string key;
  std::string client_ca;
};

// Where the tokens of one role come from. Either, both or neither may be set.
struct TokenSource {
  std::string file;
  std::string value;
};

// The server's flags; docs/server.md describes each. A limit of 0 stands for a default that depends
// on the machine.
struct ServerOptions {
  using Duration = std::chrono::nanoseconds;

  std::string listen = "127.0.0.1:50051";
  std::string metrics_listen;
  registry::RegistryOptions registry = {.store = "viterbi.db"};

  int workers = 0;
  size_t max_memory_bytes = 0;
  size_t max_message_bytes = size_t{256} << 20;
  size_t max_stream_bytes = 0;
  int max_connections = 0;
  int max_streams = 20'000;
  int max_queue = 0;
  Duration idle_timeout = std::chrono::minutes(10);
  std::optional<Duration> drain_delay;
  Duration drain_grace = std::chrono::seconds(10);

  TlsOptions tls;
  TokenSource decode_tokens;
  TokenSource admin_tokens;
  bool allow_unauthenticated = false;
};

}  // namespace viterbi::service
