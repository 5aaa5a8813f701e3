// The yardstick for viterbi-server's overhead: a callback-API server that parses nothing and gives
// each method one fixed reply, read from the file FOLDER/METHOD.
//
//   null-server FOLDER

#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/codegen/server_callback_handlers.h>
#include <grpcpp/impl/service_type.h>

#include <fstream>
#include <iostream>
#include <sstream>
#include <string>
#include <utility>

namespace {

using grpc::ByteBuffer;
using grpc::internal::RpcMethod;

ByteBuffer ReadReply(const std::string& path) {
  std::ifstream file;
  file.exceptions(std::ios::failbit);
  file.open(path, std::ios::binary);
  const grpc::Slice slice((std::ostringstream() << file.rdbuf()).str());
  return {&slice, 1};
}

// Answers every message but the first, which is the config.
class NullStream : public grpc::ServerBidiReactor<ByteBuffer, ByteBuffer> {
 public:
  explicit NullStream(const ByteBuffer& reply) : reply_(reply) { StartRead(&request_); }

  void OnReadDone(bool ok) override {
    if (!ok) return Finish(grpc::Status::OK);
    std::exchange(configured_, true) ? StartWrite(&reply_) : StartRead(&request_);
  }
  void OnWriteDone(bool /*ok*/) override { StartRead(&request_); }
  void OnDone() override { delete this; }

 private:
  const ByteBuffer reply_;
  ByteBuffer request_;
  bool configured_ = false;
};

// Registers its methods as gRPC's generated raw callback services do.
class NullService : public grpc::Service {
 public:
  explicit NullService(const std::string& folder) {
    AddUnary("/viterbi.v1.ModelService/GetModel", ReadReply(folder + "/GetModel"));
    AddUnary("/viterbi.v1.DecodeService/Decode", ReadReply(folder + "/Decode"));
    AddUnary("/viterbi.v1.DecodeService/Sample", ReadReply(folder + "/Sample"));
    Add("/viterbi.v1.DecodeService/StreamingDecode", RpcMethod::BIDI_STREAMING,
        new grpc::internal::CallbackBidiHandler<ByteBuffer, ByteBuffer>(
            [reply = ReadReply(folder + "/StreamingDecode")](grpc::CallbackServerContext*) {
              return new NullStream(reply);
            }));
  }

 private:
  void AddUnary(const char* name, const ByteBuffer& reply) {
    Add(name, RpcMethod::NORMAL_RPC,
        new grpc::internal::CallbackUnaryHandler<ByteBuffer, ByteBuffer>(
            [reply](grpc::CallbackServerContext* context, const ByteBuffer*, ByteBuffer* response) {
              *response = reply;
              grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
              reactor->Finish(grpc::Status::OK);
              return reactor;
            }));
  }

  void Add(const char* name, RpcMethod::RpcType type, grpc::internal::MethodHandler* handler) {
    AddMethod(new grpc::internal::RpcServiceMethod(name, type, nullptr));
    MarkMethodRawCallback(count_++, handler);
  }

  int count_ = 0;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: null-server FOLDER\n";
    return 2;
  }
  NullService service(argv[1]);
  int port = 0;
  const auto server = grpc::ServerBuilder()
                          .AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port)
                          .RegisterService(&service)
                          .BuildAndStart();
  if (!server) return 1;
  std::cout << "127.0.0.1:" << port << std::endl;
  server->Wait();
}
