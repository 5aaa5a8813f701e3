#include <span>
#include <vector>

#include "server/convert/observations.h"
#include "server/convert/options.h"
#include "server/convert/results.h"
#include "server/jobs/batch_job.h"
#include "server/jobs/effort.h"
#include "server/jobs/sequence_job.h"
#include "server/rpc/call.h"
#include "server/rpc/errors.h"
#include "server/rpc/methods.h"
#include "server/rpc/models.h"

namespace viterbi::rpc {
namespace {

using scheduler::RunInSlices;
using scheduler::Task;
using scheduler::Work;

// What a call asks of each of its sequences.
struct Plan {
  const convert::CompiledModel& model;
  engine::SequenceOptions options;
  v1::PathFormat format;
};

// Takes sequences from message to message, one after another, with no allocation for short ones.
class Pipeline {
 public:
  Pipeline(const Plan& plan, engine::MemoryMeter& meter)
      : plan_(plan),
        meter_(meter),
        reader_(plan.model, &meter),
        decoder_(plan.model.engine, plan.options, &meter) {}

  // `input` has `observations` and `constraints`. `memory` grows with `result`.
  template <typename Input>
  Task<> Decode(const Input& input, v1::DecodeResult& result, engine::Reservation& memory,
                Work& work) {
    VITERBI_CO_RETURN_IF_ERROR(reader_.Start(input.observations()));
    // Reading and writing a short sequence take less time than asking for a turn does.
    const absl::StatusOr<bool> read = reader_.Advance();
    VITERBI_CO_RETURN_IF_ERROR(read.status());
    if (!*read) VITERBI_CO_RETURN_IF_ERROR(co_await RunInSlices(reader_, work));

    engine::Reservation constraint_memory(&meter_);
    absl::StatusOr<std::vector<engine::Constraint>> constraints(absl::in_place);
    if (!input.constraints().empty()) {
      const size_t bytes = ConstraintBytes(plan_.model, input.constraints());
      VITERBI_CO_RETURN_IF_ERROR(co_await work.Handle(bytes));
      constraints = convert::ToConstraints(plan_.model, input.constraints(), constraint_memory);
      VITERBI_CO_RETURN_IF_ERROR(constraints.status());
    }
    VITERBI_CO_RETURN_IF_ERROR(
        co_await jobs::DecodeSequence(decoder_, reader_.view(), *constraints, work));

    convert::ResultWriter writer(plan_.model, plan_.format, decoder_.result(), result, memory);
    const absl::StatusOr<bool> written = writer.Advance();
    VITERBI_CO_RETURN_IF_ERROR(written.status());
    if (!*written) VITERBI_CO_RETURN_IF_ERROR(co_await RunInSlices(writer, work));
    steps_ += reader_.view().steps;
    co_return absl::OkStatus();
  }

  // In all that it has decoded.
  int64_t steps() const { return steps_; }

 private:
  const Plan& plan_;
  engine::MemoryMeter& meter_;
  convert::ObservationReader reader_;
  engine::SequenceDecoder decoder_;
  int64_t steps_ = 0;
};

Task<> DecodeOne(Call& call, const Plan& plan, const v1::DecodeRequest& request,
                 Parcel<v1::DecodeResponse>& response) {
  const int64_t steps = MostSteps(plan.model, request.observations());
  VITERBI_CO_RETURN_IF_ERROR(
      call.AdmitWork(jobs::Effort(*plan.model.engine, steps, 1, plan.options)));
  VITERBI_CO_RETURN_IF_ERROR(co_await call.work().NextSlice());
  Pipeline pipeline(plan, call.memory());
  v1::DecodeResult& result = *response.message.mutable_result();
  VITERBI_CO_RETURN_IF_ERROR(
      co_await pipeline.Decode(request, result, response.memory, call.work()));
  call.RecordSteps(pipeline.steps());
  co_return co_await call.Reply(response.message);
}

// One worker's share of a batch of separate sequences. `memory` grows with its outcomes.
Task<> DecodeHand(Call& call, const Plan& plan, const v1::BatchDecodeRequest& request,
                  v1::BatchDecodeResponse& response, jobs::Dealer& dealer,
                  engine::Reservation& memory, Work& work) {
  Pipeline pipeline(plan, call.memory());
  jobs::Dealer::Hand hand;
  for (int64_t index = dealer.Next(hand); index >= 0; index = dealer.Next(hand)) {
    v1::SequenceOutcome& outcome = *response.mutable_outcomes(index);
    const absl::Status status =
        co_await pipeline.Decode(request.sequences(index), *outcome.mutable_result(), memory, work);
    if (status.ok()) continue;
    VITERBI_CO_RETURN_IF_ERROR(co_await work.NextSlice());
    if (absl::Status counted = memory.Grow(jobs::FailureBytes(status)); !counted.ok()) {
      dealer.Abandon();
      co_return counted;
    }
    *outcome.mutable_error() = Describe(status);
  }
  call.RecordSteps(pipeline.steps());
  co_return absl::OkStatus();
}

Task<> DecodeSeparate(Call& call, const Plan& plan, const v1::BatchDecodeRequest& request,
                      Parcel<v1::BatchDecodeResponse>& response) {
  constexpr size_t kOutcomeBytes =
      sizeof(void*) + sizeof(v1::SequenceOutcome) + sizeof(v1::DecodeResult);
  const int count = request.sequences_size();
  VITERBI_CO_RETURN_IF_ERROR(response.memory.Grow(count * kOutcomeBytes));
  VITERBI_CO_RETURN_IF_ERROR(co_await call.work().Handle(response.memory.bytes()));
  int64_t steps = 0;
  response.message.mutable_outcomes()->Reserve(count);
  for (const v1::Sequence& sequence : request.sequences()) {
    steps += MostSteps(plan.model, sequence.observations());
    response.message.add_outcomes();
  }
  const double effort = jobs::Effort(*plan.model.engine, steps, count, plan.options);
  VITERBI_CO_RETURN_IF_ERROR(call.AdmitWork(effort));
  VITERBI_CO_RETURN_IF_ERROR(co_await call.work().NextSlice());

  jobs::Dealer dealer(count, effort, call.work().pool());
  std::vector<engine::Reservation> memory;
  memory.reserve(dealer.hands());
  for (int i = 0; i < dealer.hands(); ++i) memory.emplace_back(&call.memory());
  const Work::Part hand = [&](int index, Work& work) {
    return DecodeHand(call, plan, request, response.message, dealer, memory[index], work);
  };
  VITERBI_CO_RETURN_IF_ERROR(co_await call.work().InParallel(dealer.hands(), hand));
  co_return co_await call.Reply(response.message);
}

absl::Status CheckJoined(const Plan& plan, const v1::BatchDecodeRequest& request) {
  if (!request.sequences().empty()) {
    return RequestError("a batch holds either `sequences` or `joined`, not both");
  }
  const engine::SequenceOptions& asked = plan.options;
  if (asked.n_best > 0 || asked.confidence || asked.posteriors || asked.filtered ||
      asked.log_likelihood || plan.format == v1::PATH_FORMAT_NAMES ||
      plan.format == v1::PATH_FORMAT_RUNS) {
    return engine::WithReason(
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
  for (const engine::StepRange& range : result.missing) {
    v1::StepRange& added = *message.add_missing();
    added.set_first_step(range.first);
    added.set_end_step(range.end);
  }
  for (const auto& [index, status] : result.failures) {
    (*message.mutable_errors())[index] = Describe(status);
  }
}

Task<> DecodeJoined(Call& call, const Plan& plan, const v1::BatchDecodeRequest& request,
                    Parcel<v1::BatchDecodeResponse>& response) {
  VITERBI_CO_RETURN_IF_ERROR(CheckJoined(plan, request));
  const v1::JoinedSequences& joined = request.joined();
  const std::span<const int64_t> lengths(joined.lengths().data(), joined.lengths_size());
  VITERBI_CO_RETURN_IF_ERROR(call.AdmitWork(jobs::Effort(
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
                   Parcel<v1::BatchDecodeResponse>& response) {
  return (request.has_joined() ? DecodeJoined : DecodeSeparate)(call, plan, request, response);
}

// Reads a request, finds its model and options, and leaves the rest to `decode`.
template <typename Request, typename Response>
Task<> HandleWith(Call& call,
                  Task<> (*decode)(Call&, const Plan&, const Request&, Parcel<Response>&)) {
  Parcel<Request> request(&call.memory());
  VITERBI_CO_RETURN_IF_ERROR(co_await call.Receive(request));
  const auto options = convert::ToSequenceOptions(request.message.options());
  VITERBI_CO_RETURN_IF_ERROR(options.status());
  const auto model = co_await FindModel(call, KeyOf(request.message));
  VITERBI_CO_RETURN_IF_ERROR(model.status());

  Parcel<Response> response(&call.memory());
  NameModel(**model, response.message);
  const Plan plan = {(*model)->compiled, *options, request.message.options().path_format()};
  co_return co_await decode(call, plan, request.message, response);
}

}  // namespace

Task<> HandleDecode(Call& call) { return HandleWith(call, DecodeOne); }

Task<> HandleBatchDecode(Call& call) { return HandleWith(call, DecodeBatch); }

Task<> HandleGetLimits(Call& call) {
  Parcel<v1::GetLimitsRequest> request(&call.memory());
  VITERBI_CO_RETURN_IF_ERROR(co_await call.Receive(request));
  v1::GetLimitsResponse response;
  response.set_max_message_bytes(static_cast<int64_t>(call.host().options.max_message_bytes));
  co_return co_await call.Reply(response);
}

}  // namespace viterbi::rpc
