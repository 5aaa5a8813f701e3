#include "server/service/handlers/pipeline.h"

#include <utility>
#include <vector>

#include "server/convert/reply/result_writer.h"
#include "server/jobs/sequence_job.h"

namespace viterbi::service {

using scheduler::RunInSlices;

scheduler::Task<> Pipeline::Decode(const v1::Observations& observations,
                                   const ConstraintMessages& constraints, v1::DecodeResult& result,
                                   Reservation& memory, scheduler::Work& work) {
  VITERBI_CO_RETURN_IF_ERROR(reader_.Start(observations));
  // Gauge and writing a short sequence take less time than asking for a turn does.
  VITERBI_CO_ASSIGN_OR_RETURN(const bool read, reader_.Advance());
  if (!read) VITERBI_CO_RETURN_IF_ERROR(co_await RunInSlices(reader_, work));

  // Held through the decode, so that no work is done for a reply that cannot be given.
  const convert::ReplySize least =
      convert::LeastSizeOfResult(plan_.model, plan_.format, plan_.options, reader_.view().steps);
  Reservation room_for_reply(&meter_);
  if (least.memory_bytes > scheduler::Work::kSliceBytes) {
    VITERBI_CO_RETURN_IF_ERROR(convert::CheckFitsInMessage(least.wire_bytes));
    VITERBI_CO_RETURN_IF_ERROR(room_for_reply.Grow(least.memory_bytes));
  }

  Reservation constraint_memory(&meter_);
  std::vector<engine::Constraint> resolved;
  if (!constraints.empty()) {
    VITERBI_CO_ASSIGN_OR_RETURN(
        resolved, co_await ResolveConstraints(plan_.model, constraints, constraint_memory, work));
  }
  VITERBI_CO_RETURN_IF_ERROR(
      co_await jobs::DecodeSequence(decoder_, reader_.view(), std::move(resolved), work));

  room_for_reply.ShrinkTo(0);
  Sliced writer =
      convert::WriteResult(plan_.model, plan_.format, decoder_.result(), result, memory);
  VITERBI_CO_ASSIGN_OR_RETURN(const bool written, writer.Advance());
  if (!written) VITERBI_CO_RETURN_IF_ERROR(co_await RunInSlices(writer, work));
  steps_ += reader_.view().steps;
  co_return absl::OkStatus();
}

}  // namespace viterbi::service
