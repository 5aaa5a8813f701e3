// gRPC's own health and reflection services read messages of any size from anyone, and reflection
// takes a thread for each caller. Served here, they pass the same admission as every other call.

#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>

#include <algorithm>
#include <string>
#include <tuple>
#include <vector>

#include "grpc/health/v1/health.pb.h"
#include "grpc/reflection/v1/reflection.pb.h"
#include "server/convert/status.h"
#include "server/service/call.h"
#include "server/service/errors.h"
#include "server/service/methods.h"

namespace viterbi::service {
namespace {

using google::protobuf::FileDescriptor;
using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;
using grpc::reflection::v1::ServerReflectionRequest;
using grpc::reflection::v1::ServerReflectionResponse;
using scheduler::Task;

constexpr const char* kServices[] = {"viterbi.v1.DecodeService", "viterbi.v1.ModelService",
                                     "grpc.health.v1.Health",
                                     "grpc.reflection.v1.ServerReflection"};

HealthCheckResponse HealthOf(const ServerState& state, const std::string& service) {
  HealthCheckResponse response;
  if (!service.empty() && std::ranges::find(kServices, service) == std::end(kServices)) {
    response.set_status(HealthCheckResponse::SERVICE_UNKNOWN);
  } else {
    response.set_status(state.phase == Phase::kServing ? HealthCheckResponse::SERVING
                                                       : HealthCheckResponse::NOT_SERVING);
  }
  return response;
}

void AddWithImports(const FileDescriptor* file, ServerReflectionResponse& response) {
  std::vector<const FileDescriptor*> files = {file};
  for (size_t next = 0; next < files.size(); ++next) {
    google::protobuf::FileDescriptorProto message;
    files[next]->CopyTo(&message);
    files[next]->CopyJsonNameTo(&message);
    response.mutable_file_descriptor_response()->add_file_descriptor_proto(
        message.SerializeAsString());
    for (int i = 0; i < files[next]->dependency_count(); ++i) {
      const FileDescriptor* imported = files[next]->dependency(i);
      if (std::ranges::find(files, imported) == files.end()) files.push_back(imported);
    }
  }
}

ServerReflectionResponse Reflect(const ServerReflectionRequest& request) {
  const auto& pool = *google::protobuf::DescriptorPool::generated_pool();
  ServerReflectionResponse response;
  response.set_valid_host(request.host());
  *response.mutable_original_request() = request;
  const FileDescriptor* file = nullptr;
  if (request.has_file_by_filename()) {
    file = pool.FindFileByName(request.file_by_filename());
  } else if (request.has_file_containing_symbol()) {
    // A method is found only once its service's file is built.
    for (const char* service : kServices) std::ignore = pool.FindServiceByName(service);
    file = pool.FindFileContainingSymbol(request.file_containing_symbol());
  }

  if (file != nullptr) {
    AddWithImports(file, response);
  } else if (request.has_list_services()) {
    for (const char* service : kServices) {
      response.mutable_list_services_response()->add_service()->set_name(service);
    }
  } else if (pool.FindMessageTypeByName(request.all_extension_numbers_of_type()) != nullptr) {
    // No message here has extensions.
    response.mutable_all_extension_numbers_response()->set_base_type_name(
        request.all_extension_numbers_of_type());
  } else {
    response.mutable_error_response()->set_error_code(
        static_cast<int>(absl::StatusCode::kNotFound));
    response.mutable_error_response()->set_error_message("no such file, symbol or extension");
  }
  return response;
}

}  // namespace

Task<> HandleHealthCheck(Call& call) {
  ArenaMessage<HealthCheckRequest> request(nullptr);
  VITERBI_CO_RETURN_IF_ERROR(co_await call.Receive(request));
  const HealthCheckResponse response = HealthOf(call.state(), request.message.service());
  if (response.status() == HealthCheckResponse::SERVICE_UNKNOWN) {
    co_return WithReason(
        absl::NotFoundError("no service is named " + convert::Quoted(request.message.service())),
        "UNKNOWN_SERVICE");
  }
  co_return co_await call.Reply(response);
}

Task<> HandleHealthWatch(Call& call) {
  ArenaMessage<HealthCheckRequest> request(nullptr);
  VITERBI_CO_RETURN_IF_ERROR(co_await call.Receive(request));
  const HealthCheckResponse first = HealthOf(call.state(), request.message.service());
  VITERBI_CO_RETURN_IF_ERROR(co_await call.Send(first));
  // Health changes only once, and for good, so the watch ends with that news.
  VITERBI_CO_RETURN_IF_ERROR(co_await call.AwaitShutdown());
  if (first.status() == HealthCheckResponse::SERVING) {
    const HealthCheckResponse second = HealthOf(call.state(), request.message.service());
    VITERBI_CO_RETURN_IF_ERROR(co_await call.Send(second));
  }
  co_return DrainingError();
}

Task<> HandleReflection(Call& call) {
  while (true) {
    ArenaMessage<ServerReflectionRequest> request(nullptr);
    const absl::StatusOr<bool> received = co_await call.ReceiveNext(request);
    if (!received.ok() || !*received) co_return received.status();
    call.work().RequireWorker();
    VITERBI_CO_RETURN_IF_ERROR(co_await call.work().NextSlice());
    const ServerReflectionResponse response = Reflect(request.message);
    VITERBI_CO_RETURN_IF_ERROR(co_await call.Send(response));
  }
}

}  // namespace viterbi::service
