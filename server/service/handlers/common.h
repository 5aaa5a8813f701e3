#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "server/convert/request/observations.h"
#include "server/convert/request/options.h"
#include "server/registry/registry.h"
#include "server/service/call.h"

// What the handlers that decode have in common.
namespace viterbi::service {

// The key points into `request`.
template <typename Request>
registry::ModelKey KeyOf(const Request& request) {
  return {request.model(), request.has_version() ? std::optional(request.version()) : std::nullopt,
          request.digest()};
}

// From memory, or else from the store, on the store's threads.
scheduler::Task<absl::StatusOr<registry::ModelHandle>> FindModel(Call& call,
                                                                 registry::ModelKey key);

template <typename Response>
void NameModel(const registry::LoadedModel& model, Response& response) {
  response.set_model(model.info.name());
  response.set_version(model.info.version());
  response.set_digest(model.info.digest());
}

// A bound on the steps that is known before the input is read.
inline int64_t MostSteps(const convert::CompiledModel& model,
                         const v1::Observations& observations) {
  const int64_t elements = convert::ElementCount(observations);
  const int named = observations.features_size();
  const int unnamed = std::max(1, model.column_count - observations.missing_features_size());
  return elements / (named > 0 ? named : unnamed);
}

using ConstraintMessages = google::protobuf::RepeatedPtrField<v1::Constraint>;

// `memory` grows with the result.
inline scheduler::Task<absl::StatusOr<std::vector<engine::Constraint>>> ResolveConstraints(
    const convert::CompiledModel& model, const ConstraintMessages& messages, Reservation& memory,
    scheduler::Work& work) {
  // One short label may stand for every state.
  const size_t most_bytes_each = 256 + model.state_count * sizeof(engine::StateId);
  VITERBI_CO_RETURN_IF_ERROR(co_await work.Handle(messages.size() * most_bytes_each));
  co_return convert::ToConstraints(model, messages, memory);
}

}  // namespace viterbi::service
