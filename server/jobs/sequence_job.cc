#include "server/jobs/sequence_job.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace viterbi::jobs {
namespace {

using scheduler::Task;
using scheduler::Work;

Task<> DecodePart(engine::SequenceDecoder& decoder, int part, Work& work) {
  do {
    VITERBI_CO_RETURN_IF_ERROR(co_await work.NextSlice());
  } while (!decoder.AdvancePart(part));
  co_return absl::OkStatus();
}

}  // namespace

Task<> DecodeSequence(engine::SequenceDecoder& decoder, engine::ObservationView observations,
                      std::vector<engine::Constraint> constraints, Work& work) {
  VITERBI_CO_RETURN_IF_ERROR(decoder.Start(observations, std::move(constraints)));
  while (true) {
    VITERBI_CO_ASSIGN_OR_RETURN(const bool prepared, decoder.Prepare());
    if (prepared) break;
    VITERBI_CO_RETURN_IF_ERROR(co_await work.NextSlice());
  }
  const int idle = work.pool().idle_workers();
  const int parts = idle == 0 ? 0 : decoder.Split(std::min(idle + 1, work.pool().workers()));
  if (parts > 0) {
    const Work::Part part = std::bind_front(DecodePart, std::ref(decoder));
    VITERBI_CO_RETURN_IF_ERROR(co_await work.InParallel(parts, part));
  }
  co_return co_await scheduler::RunInSlices(decoder, work);
}

}  // namespace viterbi::jobs
