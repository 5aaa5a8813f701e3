#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "viterbi/client/arrays.h"
#include "viterbi/client/errors.h"
#include "viterbi/client/options.h"
#include "viterbi/client/stream.h"
#include "viterbi/v1/decode_service.pb.h"
#include "viterbi/v1/model_service.pb.h"

namespace viterbi::client {

class Connection;

// A connection to the decoding service. Safe to use from many threads; copies share the connection.
// Calls block, and take replies of any size. ErrorOf gives a failure's details.
//
// Retryable failures are retried, as ClientOptions says. RegisterModel and DeleteModel are retried
// only if the server refused them, never when a lost connection leaves their outcome unknown.
class Client {
 public:
  // Checks the options and reads their files. The first call connects.
  static absl::StatusOr<Client> Create(const ClientOptions& options);

  absl::StatusOr<v1::RegisterModelResponse> RegisterModel(const v1::RegisterModelRequest& request,
                                                          const CallOptions& call = {}) const;
  // Registers the text of a model file.
  absl::StatusOr<v1::RegisterModelResponse> RegisterModel(std::string_view name,
                                                          std::string_view model_file,
                                                          const CallOptions& call = {}) const;
  absl::StatusOr<v1::GetModelResponse> GetModel(const v1::GetModelRequest& request,
                                                const CallOptions& call = {}) const;
  // The latest version of every name, or every version of `name`. Reads all pages.
  absl::StatusOr<std::vector<v1::ModelInfo>> ListModels(std::string_view name = {},
                                                        const CallOptions& call = {}) const;
  absl::StatusOr<v1::DeleteModelResponse> DeleteModel(const v1::DeleteModelRequest& request,
                                                      const CallOptions& call = {}) const;

  absl::StatusOr<v1::DecodeResponse> Decode(const v1::DecodeRequest& request,
                                            const CallOptions& call = {}) const;
  // Decodes with the latest version of `model`. The path comes packed: read it with States.
  absl::StatusOr<v1::DecodeResult> Decode(std::string_view model, v1::Observations observations,
                                          const CallOptions& call = {}) const;
  // Succeeds even if some sequences fail: see each outcome.
  absl::StatusOr<v1::BatchDecodeResponse> BatchDecode(const v1::BatchDecodeRequest& request,
                                                      const CallOptions& call = {}) const;
  // Does not block; failures come from Send and Receive. The stream may outlive the client.
  Stream OpenStream(v1::StreamConfig config, const CallOptions& call = {}) const;

  // Draws states and observations from a model, on the server.
  absl::StatusOr<v1::SampleResponse> Sample(const v1::SampleRequest& request,
                                            const CallOptions& call = {}) const;

  absl::StatusOr<v1::GetLimitsResponse> GetLimits(const CallOptions& call = {}) const;
  // OK if the server is serving, UNAVAILABLE if it is draining or absent. Never retried.
  absl::Status CheckHealth(const CallOptions& call = {}) const;

 private:
  explicit Client(std::shared_ptr<const Connection> connection);

  std::shared_ptr<const Connection> connection_;
};

}  // namespace viterbi::client
