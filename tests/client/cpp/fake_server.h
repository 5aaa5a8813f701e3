#pragma once

#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/support/method_handler.h>
#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "client/cpp/connection.h"
#include "viterbi/client/client.h"

namespace viterbi::client {

// A loopback server whose methods are a test's lambdas, for failures that the real one cannot be
// made to have on cue. Add the methods, then call Start.
class FakeServer : public grpc::Service {
 public:
  using Pipe = grpc::ServerReaderWriter<v1::StreamingDecodeResponse, v1::StreamingDecodeRequest>;

  ~FakeServer() override { Stop(); }

  template <typename Request, typename Response>
  void OnCall(const char* method,
              std::function<grpc::Status(grpc::ServerContext&, Response&)> handler) {
    AddMethod(new grpc::internal::RpcServiceMethod(
        method, grpc::internal::RpcMethod::NORMAL_RPC,
        new grpc::internal::RpcMethodHandler<FakeServer, Request, Response>(
            [handler](FakeServer*, grpc::ServerContext* context, const Request*,
                      Response* response) { return handler(*context, *response); },
            this)));
  }

  void OnStream(const std::function<grpc::Status(Pipe&)>& handler) {
    AddMethod(new grpc::internal::RpcServiceMethod(
        kStreamingDecodeMethod, grpc::internal::RpcMethod::BIDI_STREAMING,
        new grpc::internal::BidiStreamingHandler<FakeServer, v1::StreamingDecodeRequest,
                                                 v1::StreamingDecodeResponse>(
            [handler](FakeServer*, grpc::ServerContext*, Pipe* pipe) { return handler(*pipe); },
            this)));
  }

  // Gives a client of this server.
  Client Start(ClientOptions options = {}) {
    int port = 0;
    server_ = grpc::ServerBuilder()
                  .AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port)
                  .RegisterService(this)
                  .BuildAndStart();
    options.address = "127.0.0.1:" + std::to_string(port);
    return *Client::Create(options);
  }

  void Stop() {
    if (server_) server_->Shutdown(std::chrono::system_clock::now());
    server_.reset();
  }

  // A failure as the real server reports it.
  static grpc::Status Refusal(grpc::StatusCode code, const std::string& reason, bool retryable) {
    v1::Error error;
    error.set_reason(reason);
    error.set_step(7);
    error.set_retryable(retryable);
    v1::StatusDetails details;
    EXPECT_TRUE(details.add_details()->PackFrom(error));
    return {code, "refused", details.SerializeAsString()};
  }

 private:
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace viterbi::client
