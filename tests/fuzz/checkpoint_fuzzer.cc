// Breaks a stream and resumes it. An intact checkpoint gives what the unbroken stream gives, and a
// damaged one is refused. A forged one, which has the right checksum, may give any well-formed
// path.

#include <algorithm>
#include <cstring>

#include "server/base/status.h"
#include "server/convert/model/digest.h"
#include "server/convert/request/checkpoint.h"
#include "tests/fuzz/drive.h"

namespace viterbi::fuzz {
namespace {

constexpr char kDigest[] = "sha256:00112233445566778899aabbccddeeff";

// Changes the numbers, writes them as the server does, and may then change the bytes too.
v1::ResumePoint Forged(engine::StreamCheckpoint checkpoint, const engine::StreamOptions& options,
                       Choices& choices) {
  // Steps that move together get past the first checks.
  const uint64_t shift = choices.OneIn(4) ? choices.OddInteger() : 0;
  checkpoint.settled_steps += shift + (choices.OneIn(4) ? choices.Any<int8_t>() : 0);
  checkpoint.steps_received += shift + (choices.OneIn(4) ? choices.Any<int8_t>() : 0);
  if (choices.OneIn(3)) checkpoint.last_settled_state = choices.Below(48) - 1;
  for (double& part : checkpoint.leader_score) {
    if (choices.OneIn(4)) part = choices.OddNumber();
  }
  for (std::vector<double>* row : {&checkpoint.filter, &checkpoint.row}) {
    while (!row->empty() && choices.Flag())
      (*row)[choices.Below(row->size())] = choices.OddNumber();
  }
  v1::ResumePoint point = convert::ToResumePoint(checkpoint, kDigest, options);

  constexpr size_t kChecksumBytes = 8;
  std::string& bytes = *point.mutable_checkpoint();
  bytes.resize(bytes.size() - kChecksumBytes);
  while (choices.OneIn(3)) choices.Damage(bytes);
  bytes += convert::Sha256(bytes).substr(0, kChecksumBytes);
  return point;
}

// Sends the constraints and the input from `first_step` on, and closes.
absl::Status GoOn(Stream& stream, const Checked& problem, int64_t first_step, int chunk_steps) {
  std::vector<engine::Constraint> later;
  for (engine::Constraint constraint : problem.constraints) {
    constraint.steps.first = std::max(constraint.steps.first, stream.decoder.next_step());
    if (constraint.steps.first < constraint.steps.end) later.push_back(std::move(constraint));
  }
  VITERBI_RETURN_IF_ERROR(stream.decoder.Constrain(later));
  const engine::ObservationView& view = problem.view();
  VITERBI_RETURN_IF_ERROR(
      stream.Push(view.Slice(first_step, view.steps - first_step), chunk_steps));
  return stream.Close();
}

absl::Status Resume(Stream& stream, const v1::ResumePoint& point,
                    const engine::StreamOptions& options) {
  VITERBI_ASSIGN_OR_RETURN(const engine::StreamCheckpoint checkpoint,
                           convert::FromResumePoint(point, kDigest, options));
  stream.joined.first_step = point.step();
  return stream.decoder.Resume(checkpoint);
}

void Check(Choices choices) {
  enum Fate { kIntact, kDamaged, kForged };
  const Fate fate = choices.OneOf({kIntact, kForged, kForged, kDamaged});
  const int chunk_steps = choices.OneOf({1000, 1, 3, 16});
  const int percent_before = choices.Below(101);
  engine::StreamOptions options = {
      .provisional = choices.OneIn(4), .filtered = choices.Flag(), .resumable = true};
  if (choices.OneIn(3))
    options.max_lag_steps = choices.Flag() ? choices.Below(8) : choices.OddInteger() & INT64_MAX;
  // The problem reads a varying number of bytes, so it gets its own.
  const std::string recipe = choices.Bytes(80);
  Choices problem_choices(reinterpret_cast<const uint8_t*>(recipe.data()), recipe.size());
  const Problem problem = ChooseProblem(problem_choices, 400);
  Meter meter;
  const Checked checked(problem, meter);
  if (!checked.status.ok()) return;

  const engine::ObservationView& view = checked.view();
  const int64_t cut = view.steps * percent_before / 100;
  Stream first(checked, options, meter);
  if (!Succeeded(first.decoder.Constrain(checked.constraints)) ||
      !Succeeded(first.Push(view.Slice(0, cut), chunk_steps))) {
    return;
  }
  const engine::StreamCheckpoint checkpoint = first.decoder.Checkpoint();
  v1::ResumePoint point = fate == kForged ? Forged(checkpoint, options, choices)
                                          : convert::ToResumePoint(checkpoint, kDigest, options);
  const std::string sealed = point.checkpoint();
  if (fate == kDamaged) choices.Damage(*point.mutable_checkpoint());

  Stream second(checked, options, meter);
  const absl::Status accepted = Resume(second, point, options);
  if (fate != kForged) REQUIRE(accepted.ok() == (point.checkpoint() == sealed));
  if (!Succeeded(accepted)) return REQUIRE(ReasonOf(accepted) == "BAD_CHECKPOINT");
  const bool finished = Succeeded(GoOn(second, checked, checkpoint.settled_steps, chunk_steps));
  if (fate == kForged) return;

  first.joined = {};
  first.joined.first_step = checkpoint.settled_steps;
  absl::Status unbroken = first.Push(view.Slice(cut, view.steps - cut), chunk_steps);
  if (unbroken.ok()) unbroken = first.Close();
  if (!problem.ordinary) return;
  REQUIRE(unbroken.ok() == finished);
  if (!finished) return;
  REQUIRE(second.joined.settled == first.joined.settled);
  REQUIRE(second.joined.forced == first.joined.forced);
  REQUIRE(second.joined.filtered == first.joined.filtered);
  REQUIRE(second.joined.log_probability == first.joined.log_probability);
}

}  // namespace
}  // namespace viterbi::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  viterbi::fuzz::Check({data, size});
  return 0;
}
