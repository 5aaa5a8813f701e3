#include "viterbi/client/client.h"

#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cpp/connection.h"
#include "client/cpp/stream_driver.h"
#include "common/status_macros.h"
#include "grpc/health/v1/health.pb.h"

namespace viterbi::client {
namespace {

using google::protobuf::MessageLite;

enum class Retry {
  kNever,
  // For calls that change something: a lost connection may hide that they did.
  kIfRefused,
  kIfRetryable,
};

absl::Status CallOnce(const Connection& connection, const char* method,
                      const grpc::ByteBuffer& request, Deadline deadline, grpc::ByteBuffer& reply) {
  grpc::CompletionQueue queue;
  grpc::ClientContext context;
  connection.Prepare(context, deadline);
  const auto call = connection.stub().PrepareUnaryCall(&context, method, request, &queue);
  grpc::Status status;
  call->StartCall();
  call->Finish(&reply, &status, &status);
  Drain(queue);
  return connection.Explain(status);
}

bool MayRetry(const absl::Status& status, Retry retry) {
  const v1::Error error = ErrorOf(status);
  return error.retryable() && retry != Retry::kNever &&
         (retry == Retry::kIfRetryable || error.reason() != kUnreachable);
}

absl::Status CallWithRetries(const Connection& connection, const char* method, Retry retry,
                             const MessageLite& request, const CallOptions& call,
                             MessageLite& response) {
  const ClientOptions& options = connection.options();
  const Deadline deadline = DeadlineAfter(call.timeout ? call.timeout : options.timeout);
  grpc::ByteBuffer request_bytes;
  VITERBI_RETURN_IF_ERROR(Serialize(request, request_bytes));
  for (int attempt = 1;; ++attempt) {
    grpc::ByteBuffer reply;
    absl::Status status = CallOnce(connection, method, request_bytes, deadline, reply);
    if (status.ok()) return Parse(reply, response);
    const Deadline retry_time = Connection::RetryTime(attempt);
    if (attempt >= options.max_attempts || retry_time >= deadline || !MayRetry(status, retry)) {
      return status;
    }
    connection.ReconnectNow();
    std::this_thread::sleep_until(retry_time);
  }
}

template <typename Response>
absl::StatusOr<Response> Call(const Connection& connection, const char* method, Retry retry,
                              const MessageLite& request, const CallOptions& call) {
  Response response;
  VITERBI_RETURN_IF_ERROR(CallWithRetries(connection, method, retry, request, call, response));
  return response;
}

}  // namespace

absl::StatusOr<Client> Client::Create(const ClientOptions& options) {
  VITERBI_ASSIGN_OR_RETURN(auto connection, Connection::Open(options));
  return Client(std::move(connection));
}

Client::Client(std::shared_ptr<const Connection> connection) : connection_(std::move(connection)) {}

absl::StatusOr<v1::RegisterModelResponse> Client::RegisterModel(
    const v1::RegisterModelRequest& request, const CallOptions& call) const {
  return Call<v1::RegisterModelResponse>(*connection_, "/viterbi.v1.ModelService/RegisterModel",
                                         Retry::kIfRefused, request, call);
}

absl::StatusOr<v1::RegisterModelResponse> Client::RegisterModel(std::string_view name,
                                                                std::string_view model_file,
                                                                const CallOptions& call) const {
  v1::RegisterModelRequest request;
  request.mutable_name()->assign(name);
  request.mutable_model_file()->assign(model_file);
  return RegisterModel(request, call);
}

absl::StatusOr<v1::GetModelResponse> Client::GetModel(const v1::GetModelRequest& request,
                                                      const CallOptions& call) const {
  return Call<v1::GetModelResponse>(*connection_, "/viterbi.v1.ModelService/GetModel",
                                    Retry::kIfRetryable, request, call);
}

absl::StatusOr<std::vector<v1::ModelInfo>> Client::ListModels(std::string_view name,
                                                              const CallOptions& call) const {
  v1::ListModelsRequest request;
  request.mutable_name()->assign(name);
  request.set_page_size(1000);
  std::vector<v1::ModelInfo> models;
  do {
    VITERBI_ASSIGN_OR_RETURN(
        const auto page,
        Call<v1::ListModelsResponse>(*connection_, "/viterbi.v1.ModelService/ListModels",
                                     Retry::kIfRetryable, request, call));
    models.insert(models.end(), page.models().begin(), page.models().end());
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return models;
}

absl::StatusOr<v1::DeleteModelResponse> Client::DeleteModel(const v1::DeleteModelRequest& request,
                                                            const CallOptions& call) const {
  return Call<v1::DeleteModelResponse>(*connection_, "/viterbi.v1.ModelService/DeleteModel",
                                       Retry::kIfRefused, request, call);
}

absl::StatusOr<v1::DecodeResponse> Client::Decode(const v1::DecodeRequest& request,
                                                  const CallOptions& call) const {
  return Call<v1::DecodeResponse>(*connection_, kDecodeMethod, Retry::kIfRetryable, request, call);
}

absl::StatusOr<v1::DecodeResult> Client::Decode(std::string_view model,
                                                v1::Observations observations,
                                                const CallOptions& call) const {
  v1::DecodeRequest request;
  request.mutable_model()->assign(model);
  *request.mutable_observations() = std::move(observations);
  request.mutable_options()->set_path_format(v1::PATH_FORMAT_PACKED);
  VITERBI_ASSIGN_OR_RETURN(v1::DecodeResponse response, Decode(request, call));
  return std::move(*response.mutable_result());
}

absl::StatusOr<v1::BatchDecodeResponse> Client::BatchDecode(const v1::BatchDecodeRequest& request,
                                                            const CallOptions& call) const {
  return Call<v1::BatchDecodeResponse>(*connection_, kBatchDecodeMethod, Retry::kIfRetryable,
                                       request, call);
}

Stream Client::OpenStream(v1::StreamConfig config, const CallOptions& call) const {
  return Stream(std::make_unique<Stream::Driver>(connection_, std::move(config),
                                                 DeadlineAfter(call.timeout)));
}

absl::StatusOr<v1::SampleResponse> Client::Sample(const v1::SampleRequest& request,
                                                  const CallOptions& call) const {
  return Call<v1::SampleResponse>(*connection_, "/viterbi.v1.DecodeService/Sample",
                                  Retry::kIfRetryable, request, call);
}

absl::StatusOr<v1::GetLimitsResponse> Client::GetLimits(const CallOptions& call) const {
  return Call<v1::GetLimitsResponse>(*connection_, "/viterbi.v1.DecodeService/GetLimits",
                                     Retry::kIfRetryable, v1::GetLimitsRequest(), call);
}

absl::Status Client::CheckHealth(const CallOptions& call) const {
  using grpc::health::v1::HealthCheckResponse;
  const auto health =
      Call<HealthCheckResponse>(*connection_, "/grpc.health.v1.Health/Check", Retry::kNever,
                                grpc::health::v1::HealthCheckRequest(), call);
  if (!health.ok() || health->status() == HealthCheckResponse::SERVING) return health.status();
  return absl::UnavailableError(
      absl::StrCat("the server at ", connection_->options().address, " is not serving"));
}

}  // namespace viterbi::client
