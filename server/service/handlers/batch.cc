#include <span>
#include <vector>

#include "server/convert/reply/results.h"
#include "server/engine/model.h"
#include "server/jobs/batch_cursor.h"
#include "server/jobs/joined_job.h"
#include "server/service/errors.h"
#include "server/service/handlers/pipeline.h"
#include "server/service/methods.h"

namespace viterbi::service {
namespace {

using scheduler::RunInSlices;
using scheduler::Task;
using scheduler::Work;

// One worker's share of a batch of separate sequences. `memory` grows with its outcomes.
Task<> DecodeHand(Call& call, const Plan& plan, const v1::BatchDecodeRequest& request,
                  v1::BatchDecodeResponse& response, jobs::BatchCursor& cursor, Reservation& memory,
                  Work& work) {
  Pipeline pipeline(plan, call.memory());
  jobs::BatchCursor::Hand hand;
  for (int64_t index = cursor.Next(hand); index >= 0; index = cursor.Next(hand)) {
    v1::SequenceOutcome& outcome = *response.mutable_outcomes(index);
    const v1::Sequence& sequence = request.sequences(index);
    const absl::Status status = co_await pipeline.Decode(
        sequence.observations(), sequence.constraints(), *outcome.mutable_result(), memory, work);
    if (status.ok()) continue;
    VITERBI_CO_RETURN_IF_ERROR(co_await work.NextSlice());
    if (absl::Status counted = memory.Grow(jobs::FailureBytes(status)); !counted.ok()) {
      cursor.Abandon();
      co_return counted;
    }
    *outcome.mutable_error() = Describe(status);
  }
  call.RecordSteps(pipeline.steps());
  co_return absl::OkStatus();
}

// Refuses, before any work, a batch whose results could each be given but not all together.
absl::Status CheckRoomForResults(Call& call, const Plan& plan,
                                 const v1::BatchDecodeRequest& request) {
  constexpr int kMostBytesInCharacter = 4;
  convert::ReplySize total;
  for (const v1::Sequence& sequence : request.sequences()) {
    const v1::Observations& input = sequence.observations();
    const int64_t steps =
        MostSteps(plan.model, input) / (input.has_text() ? kMostBytesInCharacter : 1);
    const auto size = convert::LeastSizeOfResult(plan.model, plan.format, plan.options, steps);
    const bool fails_alone = !convert::CheckFitsInMessage(size.wire_bytes).ok() ||
                             size.memory_bytes + size.wire_bytes > call.state().budget.limit();
    if (!fails_alone) total += size;
  }
  VITERBI_RETURN_IF_ERROR(convert::CheckFitsInMessage(total.wire_bytes));
  return Reservation(&call.memory()).Grow(total.memory_bytes + total.wire_bytes);
}

Task<> DecodeSeparate(Call& call, const Plan& plan, const v1::BatchDecodeRequest& request,
                      ArenaMessage<v1::BatchDecodeResponse>& response) {
  constexpr size_t kOutcomeBytes =
      sizeof(void*) + sizeof(v1::SequenceOutcome) + sizeof(v1::DecodeResult);
  const int count = request.sequences_size();
  VITERBI_CO_RETURN_IF_ERROR(response.memory.Grow(count * kOutcomeBytes));
  VITERBI_CO_RETURN_IF_ERROR(co_await call.work().Handle(response.memory.bytes()));
  VITERBI_CO_RETURN_IF_ERROR(CheckRoomForResults(call, plan, request));
  int64_t steps = 0;
  response.message.mutable_outcomes()->Reserve(count);
  for (const v1::Sequence& sequence : request.sequences()) {
    steps += MostSteps(plan.model, sequence.observations());
    response.message.add_outcomes();
  }
  const double nanos = engine::EstimateNanos(*plan.model.engine, steps, count, plan.options);
  VITERBI_CO_RETURN_IF_ERROR(call.AdmitWork(nanos));
  VITERBI_CO_RETURN_IF_ERROR(co_await call.work().NextSlice());

  jobs::BatchCursor cursor(count, nanos, call.work().pool());
  std::vector<Reservation> memory;
  memory.reserve(cursor.hands());
  for (int i = 0; i < cursor.hands(); ++i) memory.emplace_back(&call.memory());
  const Work::Part hand = [&](int index, Work& work) {
    return DecodeHand(call, plan, request, response.message, cursor, memory[index], work);
  };
  VITERBI_CO_RETURN_IF_ERROR(co_await call.work().InParallel(cursor.hands(), hand));
  co_return co_await call.Reply(response.message);
}

absl::Status CheckJoined(const Plan& plan, const v1::BatchDecodeRequest& request) {
  if (!request.sequences().empty()) {
    return RequestError("a batch holds either `sequences` or `joined`, not both");
  }
  if (plan.options.n_best > 0 || engine::LastPass(plan.options) > engine::Pass::kSearch ||
      plan.format == v1::PATH_FORMAT_NAMES || plan.format == v1::PATH_FORMAT_RUNS) {
    return WithReason(
        absl::InvalidArgumentError("`joined` takes no option but a path_format of INDICES or "
                                   "PACKED; send `sequences` instead"),
        "BAD_OPTION");
  }
  return absl::OkStatus();
}

void WriteJoined(const Plan& plan, const jobs::JoinedJob::Result& result,
                 v1::JoinedResults& message) {
  convert::AppendPath(plan.model, plan.format, result.states, 0, *message.mutable_path());
  convert::AppendNumbers(plan.format, result.log_probabilities, 0,
                         *message.mutable_log_probabilities());
  convert::AppendRanges(result.missing, *message.mutable_missing());
  for (const auto& [index, status] : result.failures) {
    (*message.mutable_errors())[index] = Describe(status);
  }
}

Task<> DecodeJoined(Call& call, const Plan& plan, const v1::BatchDecodeRequest& request,
                    ArenaMessage<v1::BatchDecodeResponse>& response) {
  VITERBI_CO_RETURN_IF_ERROR(CheckJoined(plan, request));
  const v1::JoinedSequences& joined = request.joined();
  const std::span<const int64_t> lengths(joined.lengths().data(), joined.lengths_size());
  VITERBI_CO_RETURN_IF_ERROR(call.AdmitWork(engine::EstimateNanos(
      *plan.model.engine, MostSteps(plan.model, joined.observations()), joined.lengths_size())));
  convert::ObservationReader reader(plan.model, &call.memory());
  VITERBI_CO_RETURN_IF_ERROR(reader.StartJoined(joined));
  VITERBI_CO_RETURN_IF_ERROR(co_await RunInSlices(reader, call.work()));

  jobs::JoinedJob job(plan.model.engine, reader.view(), lengths, reader.failures(), call.memory());
  VITERBI_CO_RETURN_IF_ERROR(co_await job.Run(call.work()));
  const jobs::JoinedJob::Result& result = job.result();
  int64_t steps = reader.view().steps;
  for (const auto& failure : result.failures) steps -= lengths[failure.first];
  call.RecordSteps(steps);

  VITERBI_CO_RETURN_IF_ERROR(response.memory.Grow(
      result.states.size() * convert::PathBytesPerStep(plan.model, plan.format) +
      lengths.size() * sizeof(double) + result.missing.size() * 2 * sizeof(v1::StepRange)));
  VITERBI_CO_RETURN_IF_ERROR(co_await call.work().Handle(call.memory().bytes()));
  WriteJoined(plan, result, *response.message.mutable_joined());
  co_return co_await call.Reply(response.message);
}

Task<> DecodeBatch(Call& call, const Plan& plan, const v1::BatchDecodeRequest& request,
                   ArenaMessage<v1::BatchDecodeResponse>& response) {
  return (request.has_joined() ? DecodeJoined : DecodeSeparate)(call, plan, request, response);
}

}  // namespace

Task<> HandleBatchDecode(Call& call) { return HandleWithPlan(call, DecodeBatch); }

}  // namespace viterbi::service
