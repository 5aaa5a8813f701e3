#pragma once

#include <grpcpp/generic/async_generic_service.h>

#include <cstddef>

#include "server/service/server_state.h"

namespace viterbi::grpc_transport {

// What a client may send ahead of the server's reads, on each call.
inline constexpr size_t kWindowBytes = size_t{128} << 10;

// Serves every method as a stream of bytes. Unlike a typed service, that lets a call be
// authenticated and admitted before any of its input is read, and a malformed message be named.
class ReactorService final : public grpc::CallbackGenericService {
 public:
  explicit ReactorService(service::ServerState& state) : state_(state) {}

  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* context) override;

 private:
  service::ServerState& state_;
};

}  // namespace viterbi::grpc_transport
