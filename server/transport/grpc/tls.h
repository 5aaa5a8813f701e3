#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/service/options.h"

namespace grpc {
class ServerCredentials;
}

namespace viterbi::grpc_transport {

// The server's TLS files, followed as they are renewed. Use from one thread, and keep it for as
// long as the server runs.
//
// gRPC has a file watcher, but it fails every handshake while a renewal is half written. So it is
// given copies to watch, which are replaced only by a set that has been checked.
class Certificates {
 public:
  struct Pems {
    std::string certificate;
    std::string key;
    std::string client_ca;

    bool operator==(const Pems&) const = default;
  };

  explicit Certificates(service::TlsOptions paths);
  ~Certificates();

  // Clear text if no certificate is named. Call it once.
  absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> Load();
  // Reads the files again. New connections get a changed set within a second. One that is
  // unreadable or does not match leaves the last good set in use, with a warning.
  void Reload();

 private:
  class MemoryFile;
  struct Copies;

  absl::Status Publish();

  const service::TlsOptions paths_;
  std::unique_ptr<Copies> copies_;
  absl::StatusOr<Pems> last_read_;
};

}  // namespace viterbi::grpc_transport
