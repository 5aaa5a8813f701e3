#include <algorithm>

#include "absl/strings/str_format.h"
#include "server/convert/reply/results.h"
#include "server/engine/sampler.h"
#include "server/service/handlers/common.h"
#include "server/service/methods.h"

namespace viterbi::service {
namespace {

using scheduler::Task;

absl::StatusOr<engine::SampleOptions> ToOptions(const v1::SampleRequest& request) {
  const int64_t sequences = request.has_sequences() ? request.sequences() : 1;
  for (const auto& [field, count] :
       {std::pair("steps", request.steps()), {"sequences", sequences}}) {
    if (count >= 0) continue;
    return WithReason(absl::InvalidArgumentError(
                          absl::StrFormat("%s is %d, but must not be negative", field, count)),
                      "BAD_OPTION");
  }
  return engine::SampleOptions{request.steps(), sequences, request.seed(), request.until_final()};
}

// Refuses a sample that is too large before any of it is drawn.
absl::Status CheckRoom(const engine::SampleOptions& options, int columns, MemoryMeter& meter) {
  // In doubles, since the product may pass any integer.
  const double numbers = (1.0 * options.steps * columns + 1) * options.sequences;
  const auto bytes = static_cast<size_t>(std::min(numbers * sizeof(double), 0x1p60));
  VITERBI_RETURN_IF_ERROR(convert::CheckFitsInMessage(bytes));
  // As drawn, and in the reply.
  return Reservation(&meter).Grow(2 * bytes);
}

Task<> Draw(Call& call, const convert::CompiledModel& model, const v1::SampleRequest& request,
            ArenaMessage<v1::SampleResponse>& response) {
  VITERBI_CO_ASSIGN_OR_RETURN(const engine::SampleOptions options, ToOptions(request));
  VITERBI_CO_RETURN_IF_ERROR(CheckRoom(options, model.column_count, call.memory()));
  call.work().RequireWorker();
  VITERBI_CO_RETURN_IF_ERROR(call.admission().EnterWorkerQueue());
  engine::Sampler sampler(*model.engine, options, &call.memory());
  VITERBI_CO_RETURN_IF_ERROR(co_await scheduler::RunInSlices(sampler, call.work()));

  VITERBI_CO_RETURN_IF_ERROR(co_await call.work().Handle(call.memory().bytes()));
  const v1::PathFormat format = request.path_format();
  convert::ReplySize size = convert::SizeOfPath(model, format, sampler.states());
  size += {sampler.values().size_bytes() + sampler.lengths().size_bytes(),
           sampler.values().size_bytes()};
  VITERBI_CO_RETURN_IF_ERROR(convert::CheckFitsInMessage(size.wire_bytes));
  VITERBI_CO_RETURN_IF_ERROR(response.memory.Grow(size.memory_bytes));
  v1::SampleResponse& reply = response.message;
  convert::AppendPath(model, format, sampler.states(), 0, *reply.mutable_path());
  convert::AppendNumbers(format, sampler.values(), model.column_count > 1 ? model.column_count : 0,
                         *reply.mutable_values());
  reply.mutable_lengths()->Add(sampler.lengths().begin(), sampler.lengths().end());
  reply.set_whole_numbers(
      std::ranges::all_of(model.engine->emitter().domains(), &engine::Domain::whole_numbers));
  co_return absl::OkStatus();
}

}  // namespace

Task<> HandleSample(Call& call) {
  ArenaMessage<v1::SampleRequest> request(&call.memory());
  VITERBI_CO_RETURN_IF_ERROR(co_await call.Receive(request));
  VITERBI_CO_ASSIGN_OR_RETURN(const registry::ModelHandle model,
                              co_await FindModel(call, KeyOf(request.message)));
  ArenaMessage<v1::SampleResponse> response(&call.memory());
  NameModel(*model, response.message);
  VITERBI_CO_RETURN_IF_ERROR(co_await Draw(call, model->compiled, request.message, response));
  co_return co_await call.Reply(response.message);
}

}  // namespace viterbi::service
