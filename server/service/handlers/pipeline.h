#pragma once

#include <cstdint>

#include "server/convert/request/observations.h"
#include "server/convert/request/options.h"
#include "server/engine/sequence_decoder.h"
#include "server/service/call.h"
#include "server/service/handlers/common.h"

// The way of a whole sequence from its request to its reply, for Decode and BatchDecode.
namespace viterbi::service {

// What a call asks of each of its sequences.
struct Plan {
  const convert::CompiledModel& model;
  engine::SequenceOptions options;
  v1::PathFormat format;
};

// Takes sequences from message to message, one after another, with no allocation for short ones.
class Pipeline {
 public:
  Pipeline(const Plan& plan, MemoryMeter& meter)
      : plan_(plan),
        meter_(meter),
        reader_(plan.model, &meter),
        decoder_(plan.model.engine, plan.options, &meter) {}

  // `memory` grows with `result`.
  scheduler::Task<> Decode(const v1::Observations& observations,
                           const ConstraintMessages& constraints, v1::DecodeResult& result,
                           Reservation& memory, scheduler::Work& work);

  // In all that it has decoded.
  int64_t steps() const { return steps_; }

 private:
  const Plan& plan_;
  MemoryMeter& meter_;
  convert::ObservationReader reader_;
  engine::SequenceDecoder decoder_;
  int64_t steps_ = 0;
};

// Reads a request, finds its model and options, and leaves the rest to `decode`.
template <typename Request, typename Response>
scheduler::Task<> HandleWithPlan(Call& call,
                                 scheduler::Task<> (*decode)(Call&, const Plan&, const Request&,
                                                             ArenaMessage<Response>&)) {
  ArenaMessage<Request> request(&call.memory());
  VITERBI_CO_RETURN_IF_ERROR(co_await call.Receive(request));
  VITERBI_CO_ASSIGN_OR_RETURN(const engine::SequenceOptions options,
                              convert::ToSequenceOptions(request.message.options()));
  VITERBI_CO_ASSIGN_OR_RETURN(const registry::ModelHandle model,
                              co_await FindModel(call, KeyOf(request.message)));

  ArenaMessage<Response> response(&call.memory());
  NameModel(*model, response.message);
  const Plan plan = {model->compiled, options, request.message.options().path_format()};
  co_return co_await decode(call, plan, request.message, response);
}

}  // namespace viterbi::service
