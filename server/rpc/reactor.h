#pragma once

#include <grpcpp/generic/async_generic_service.h>

#include <cstddef>

#include "server/rpc/host.h"

namespace viterbi::rpc {

// What a client may send ahead of the server's reads, on each call.
inline constexpr size_t kWindowBytes = size_t{128} << 10;

// Serves every method as a stream of bytes. Unlike a typed service, that lets a call be
// authenticated and admitted before any of its input is read, and a malformed message be named.
class ReactorService final : public grpc::CallbackGenericService {
 public:
  explicit ReactorService(Host& host) : host_(host) {}

  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* context) override;

 private:
  Host& host_;
};

}  // namespace viterbi::rpc
