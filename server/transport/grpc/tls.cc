#include "server/transport/grpc/tls.h"

#include <fcntl.h>
#include <grpcpp/security/server_credentials.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <sys/mman.h>
#include <unistd.h>

#include <filesystem>
#include <system_error>
#include <tuple>
#include <utility>

#include "common/read_file.h"
#include "common/status_macros.h"
#include "server/service/telemetry/log.h"

namespace viterbi::grpc_transport {
namespace {

using Pems = Certificates::Pems;
using service::Log;
using service::LogLevel;

absl::StatusOr<Pems> ReadPems(const service::TlsOptions& paths) {
  Pems pems;
  for (const auto& [flag, path, pem] :
       {std::tuple("--tls-cert", &paths.certificate, &pems.certificate),
        std::tuple("--tls-key", &paths.key, &pems.key),
        std::tuple("--tls-client-ca", &paths.client_ca, &pems.client_ca)}) {
    if (path->empty()) continue;
    VITERBI_ASSIGN_OR_RETURN(*pem, ReadFile(flag, *path));
  }
  return pems;
}

template <typename Object, typename Reader>
auto ParsePem(const std::string& pem, Reader read, void (*free)(Object*)) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> input(
      BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
  // Giving a password keeps OpenSSL from asking the terminal for one.
  char no_password[] = "";
  return std::unique_ptr<Object, void (*)(Object*)>(
      read(input.get(), nullptr, nullptr, no_password), free);
}

// gRPC would say no more than that it could not listen.
absl::Status CheckPems(const Pems& pems, const service::TlsOptions& paths) {
  const auto certificate = ParsePem(pems.certificate, PEM_read_bio_X509, X509_free);
  const auto key = ParsePem(pems.key, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  std::string fault;
  if (certificate == nullptr) {
    fault = "--tls-cert: " + paths.certificate + " holds no PEM certificate";
  } else if (key == nullptr) {
    fault = "--tls-key: " + paths.key + " holds no unencrypted PEM private key";
  } else if (X509_check_private_key(certificate.get(), key.get()) != 1) {
    fault = "--tls-key: " + paths.key + " is not the key of " + paths.certificate;
  } else if (!paths.client_ca.empty() && !ParsePem(pems.client_ca, PEM_read_bio_X509, X509_free)) {
    fault = "--tls-client-ca: " + paths.client_ca + " holds no PEM certificate";
  }
  ERR_clear_error();
  return fault.empty() ? absl::OkStatus() : absl::InvalidArgumentError(fault);
}

}  // namespace

// A file that exists only in this process's memory.
class Certificates::MemoryFile {
 public:
  MemoryFile() = default;
  MemoryFile(const MemoryFile&) = delete;
  ~MemoryFile() { close(descriptor_); }

  std::string path() const { return "/proc/self/fd/" + std::to_string(descriptor_); }
  bool Write(const std::string& text) const {
    return write(descriptor_, text.data(), text.size()) == std::ssize(text);
  }
  // Makes path() lead to the other's content, atomically.
  void Become(const MemoryFile& other) const { dup3(other.descriptor_, descriptor_, O_CLOEXEC); }

 private:
  const int descriptor_ = memfd_create("tls", MFD_CLOEXEC);
};

struct Certificates::Copies {
  MemoryFile certificate, key, client_ca;
};

Certificates::Certificates(service::TlsOptions paths) : paths_(std::move(paths)) {}
Certificates::~Certificates() = default;

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> Certificates::Load() {
  if (paths_.certificate.empty()) return grpc::InsecureServerCredentials();
  copies_ = std::make_unique<Copies>();
  last_read_ = ReadPems(paths_);
  VITERBI_RETURN_IF_ERROR(Publish());

  const bool mutual = !paths_.client_ca.empty();
  grpc::experimental::TlsServerCredentialsOptions options(
      std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
          copies_->key.path(), copies_->certificate.path(), mutual ? copies_->client_ca.path() : "",
          /*refresh_interval_sec=*/1));
  options.watch_identity_key_cert_pairs();
  if (mutual) {
    options.watch_root_certs();
    options.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return grpc::experimental::TlsServerCredentials(options);
}

void Certificates::Reload() {
  // A pipe can be read only once.
  std::error_code ignored;
  for (const std::string* path : {&paths_.certificate, &paths_.key, &paths_.client_ca}) {
    if (std::filesystem::is_other(*path, ignored)) return;
  }
  const absl::StatusOr<Pems> pems = ReadPems(paths_);
  if (copies_ == nullptr || std::exchange(last_read_, pems) == pems) return;
  if (const absl::Status status = Publish(); !status.ok()) {
    Log(LogLevel::kWarning, "keeping the earlier TLS certificates",
        {{"error", static_cast<std::string>(status.message())}});
  }
}

absl::Status Certificates::Publish() {
  VITERBI_RETURN_IF_ERROR(last_read_.status());
  VITERBI_RETURN_IF_ERROR(CheckPems(*last_read_, paths_));
  const Copies fresh;
  if (!fresh.certificate.Write(last_read_->certificate) || !fresh.key.Write(last_read_->key) ||
      !fresh.client_ca.Write(last_read_->client_ca)) {
    // The next Reload then tries again.
    last_read_ = absl::UnavailableError("--tls-cert: no file is free for a copy in memory");
    return last_read_.status();
  }
  copies_->certificate.Become(fresh.certificate);
  copies_->key.Become(fresh.key);
  copies_->client_ca.Become(fresh.client_ca);
  Log(LogLevel::kInfo, "loaded the TLS certificates", {{"certificate", paths_.certificate}});
  return absl::OkStatus();
}

}  // namespace viterbi::grpc_transport
