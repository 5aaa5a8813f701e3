#include "server/transport/grpc/tls.h"

#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
#include <grpcpp/security/server_credentials.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include <mutex>
#include <string>
#include <tuple>
#include <utility>

#include "server/base/status.h"
#include "server/service/files.h"
#include "server/service/telemetry/log.h"

namespace viterbi::grpc_transport {
namespace {

struct Pems {
  std::string certificate;
  std::string key;
  std::string client_ca;

  bool operator==(const Pems&) const = default;
};

absl::StatusOr<Pems> ReadPems(const service::TlsOptions& paths) {
  Pems pems;
  for (const auto& [flag, path, pem] :
       {std::tuple("--tls-cert", &paths.certificate, &pems.certificate),
        std::tuple("--tls-key", &paths.key, &pems.key),
        std::tuple("--tls-client-ca", &paths.client_ca, &pems.client_ca)}) {
    if (path->empty()) continue;
    absl::StatusOr<std::string> text = service::ReadFlagFile(flag, *path);
    if (!text.ok()) return text.status();
    *pem = *std::move(text);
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

// gRPC's own file watcher fails every handshake while a renewal is half written.
class ReloadingCredentials final : public grpc::ServerCredentials {
 public:
#ifdef VITERBI_RECENT_GRPC
  explicit ReloadingCredentials(service::TlsOptions paths)
      : ServerCredentials(nullptr), paths_(std::move(paths)) {}
#else
  explicit ReloadingCredentials(service::TlsOptions paths) : paths_(std::move(paths)) {}
#endif

  void SetAuthMetadataProcessor(const std::shared_ptr<grpc::AuthMetadataProcessor>&) override {}

 private:
  int AddPortToServer(const std::string& address, grpc_server* server) override {
    grpc_server_credentials* credentials = grpc_ssl_server_credentials_create_with_options(
        grpc_ssl_server_credentials_create_options_using_config_fetcher(
            paths_.client_ca.empty() ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                                     : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY,
            [](void* self, grpc_ssl_server_certificate_config** config) {
              return static_cast<ReloadingCredentials*>(self)->Reload(*config);
            },
            this));
    const int port = grpc_server_add_http2_port(server, address.c_str(), credentials);
    grpc_server_credentials_release(credentials);
    return port;
  }

  // Called at the start, and before each handshake.
  grpc_ssl_certificate_config_reload_status Reload(grpc_ssl_server_certificate_config*& config) {
    const std::lock_guard lock(mutex_);
    absl::StatusOr<Pems> pems = ReadPems(paths_);
    if (pems == last_read_) return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
    last_read_ = pems;
    if (const absl::Status status = pems.ok() ? CheckPems(*pems, paths_) : pems.status();
        !status.ok()) {
      service::Log(service::LogLevel::kWarning, "keeping the earlier TLS certificates",
                   {{"error", static_cast<std::string>(status.message())}});
      return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
    }
    const grpc_ssl_pem_key_cert_pair pair = {pems->key.c_str(), pems->certificate.c_str()};
    // gRPC aborts without roots here, even if it is to ask for no client certificate.
    const std::string& roots = paths_.client_ca.empty() ? pems->certificate : pems->client_ca;
    config = grpc_ssl_server_certificate_config_create(roots.c_str(), &pair, 1);
    service::Log(service::LogLevel::kInfo, "loaded the TLS certificates",
                 {{"certificate", paths_.certificate}});
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
  }

  const service::TlsOptions paths_;
  // Guards `last_read_`.
  std::mutex mutex_;
  absl::StatusOr<Pems> last_read_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> MakeCredentials(
    const service::TlsOptions& options) {
  if (options.certificate.empty()) return grpc::InsecureServerCredentials();
  const absl::StatusOr<Pems> pems = ReadPems(options);
  if (!pems.ok()) return pems.status();
  VITERBI_RETURN_IF_ERROR(CheckPems(*pems, options));
  return std::shared_ptr<grpc::ServerCredentials>(std::make_shared<ReloadingCredentials>(options));
}

}  // namespace viterbi::grpc_transport
