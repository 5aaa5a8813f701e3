#pragma once

#include <algorithm>
#include <optional>

#include "server/convert/observations.h"
#include "server/registry/registry.h"
#include "server/rpc/call.h"

// What the handlers that decode have in common.
namespace viterbi::rpc {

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
  // Named columns may be fewer than the model's.
  const int named = observations.features_size();
  return elements / (named > 0 ? named : std::max(1, model.column_count));
}

// The most that resolving `constraints` can fill, since one short label may stand for every state.
template <typename Constraints>
size_t ConstraintBytes(const convert::CompiledModel& model, const Constraints& constraints) {
  constexpr size_t kEach = 256;
  return constraints.size() * (kEach + model.state_count * sizeof(engine::StateId));
}

}  // namespace viterbi::rpc
