#include "server/engine/model.h"
#include "server/service/handlers/pipeline.h"
#include "server/service/methods.h"

namespace viterbi::service {
namespace {

using scheduler::Task;

Task<> DecodeOne(Call& call, const Plan& plan, const v1::DecodeRequest& request,
                 ArenaMessage<v1::DecodeResponse>& response) {
  const int64_t steps = MostSteps(plan.model, request.observations());
  VITERBI_CO_RETURN_IF_ERROR(
      call.AdmitWork(engine::EstimateNanos(*plan.model.engine, steps, 1, plan.options)));
  VITERBI_CO_RETURN_IF_ERROR(co_await call.work().NextSlice());
  {
    // Ends before the reply is serialised, which would otherwise be a third copy of the result.
    Pipeline pipeline(plan, call.memory());
    v1::DecodeResult& result = *response.message.mutable_result();
    VITERBI_CO_RETURN_IF_ERROR(co_await pipeline.Decode(
        request.observations(), request.constraints(), result, response.memory, call.work()));
    call.RecordSteps(pipeline.steps());
  }
  co_return co_await call.Reply(response.message);
}

}  // namespace

Task<> HandleDecode(Call& call) { return HandleWithPlan(call, DecodeOne); }

Task<> HandleGetLimits(Call& call) {
  ArenaMessage<v1::GetLimitsRequest> request(&call.memory());
  VITERBI_CO_RETURN_IF_ERROR(co_await call.Receive(request));
  v1::GetLimitsResponse response;
  response.set_max_message_bytes(static_cast<int64_t>(call.state().options.max_message_bytes));
  co_return co_await call.Reply(response);
}

}  // namespace viterbi::service
