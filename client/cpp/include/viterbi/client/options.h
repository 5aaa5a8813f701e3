#pragma once

#include <chrono>
#include <optional>
#include <string>

namespace viterbi::client {

struct ClientOptions {
  // HOST:PORT, or any gRPC target such as "unix:PATH". Calls rotate over a name's addresses.
  std::string address = "127.0.0.1:50051";

  // Encrypts, and checks the server against the system's roots. Any of the files implies it.
  bool tls = false;
  // PEM roots to trust instead.
  std::string tls_ca_file;
  // A PEM certificate and its key, for mutual TLS.
  std::string tls_cert_file;
  std::string tls_key_file;

  // Sent as "authorization: Bearer TOKEN". `token_file` wins, and is read once.
  std::string token;
  std::string token_file;
  // Without TLS a token goes to loopback only, unless this is set.
  bool allow_cleartext_token = false;

  // The deadline of each call, retries included. It does not apply to streams. Default: none.
  std::optional<std::chrono::milliseconds> timeout;
  // Tries of a call whose failure is retryable, about 50, 100, 200... ms apart. 1 means no retry.
  int max_attempts = 4;
  // How long a resumable stream keeps trying to reconnect before it fails.
  std::chrono::milliseconds resume_timeout = std::chrono::minutes(1);
};

struct CallOptions {
  // Overrides ClientOptions::timeout. On a stream, bounds its whole life.
  std::optional<std::chrono::milliseconds> timeout;
};

}  // namespace viterbi::client
