#pragma once

#include <vector>

#include "server/engine/sequence_decoder.h"
#include "server/scheduler/work.h"

namespace viterbi::jobs {

// Decodes one sequence into `decoder.result()`, in slices. A long one is shared with the workers
// that are idle when it starts. Fails as the decoder does, or with the reason that `work` stopped.
scheduler::Task<> DecodeSequence(engine::SequenceDecoder& decoder,
                                 engine::ObservationView observations,
                                 std::vector<engine::Constraint> constraints,
                                 scheduler::Work& work);

}  // namespace viterbi::jobs
