#include "tests/fuzz/drive.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/status_macros.h"
#include "server/base/status.h"
#include "server/convert/request/options.h"

namespace viterbi::fuzz {
namespace {

absl::Status Check(const Problem& problem, Meter& meter, Checked& checked) {
  const v1::DecodeRequest& request = problem.request;
  VITERBI_ASSIGN_OR_RETURN(checked.model, convert::Compile(problem.model, {}, &meter));
  VITERBI_ASSIGN_OR_RETURN(checked.options, convert::ToSequenceOptions(request.options()));
  VITERBI_ASSIGN_OR_RETURN(
      checked.constraints,
      convert::ToConstraints(checked.model, request.constraints(), checked.constraint_memory));
  checked.reader = std::make_unique<convert::ObservationReader>(checked.model, &meter);
  VITERBI_RETURN_IF_ERROR(checked.reader->Start(request.observations()));
  return RunToEnd(*checked.reader);
}

void Append(auto& to, const auto& from) { to.insert(to.end(), from.begin(), from.end()); }

absl::Status Drain(Stream& stream) {
  engine::StreamUpdate& joined = stream.joined;
  const auto is_state = [&](engine::StateId state) { return state >= 0 && state < stream.states; };
  for (bool done = false; !done;) {
    VITERBI_ASSIGN_OR_RETURN(done, stream.decoder.Advance());
    const engine::StreamUpdate update = stream.decoder.TakeUpdate();
    REQUIRE(update.first_step == joined.first_step + std::ssize(joined.settled));
    REQUIRE(std::ranges::all_of(update.settled, is_state));
    REQUIRE(std::ranges::all_of(update.provisional, is_state));
    RequireDistributions(update.filtered, stream.states);
    Append(joined.settled, update.settled);
    Append(joined.forced, update.forced);
    Append(joined.filtered, update.filtered);
    joined.log_probability = update.log_probability;
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Meter::Take(size_t bytes) {
  if (bytes > limit_ - held_) return absl::ResourceExhaustedError("over the meter's limit");
  held_ += bytes;
  return absl::OkStatus();
}

void Meter::GiveBack(size_t bytes) {
  REQUIRE(bytes <= held_);
  held_ -= bytes;
}

bool Succeeded(const absl::Status& status) {
  if (absl::IsResourceExhausted(status)) return false;
  REQUIRE(status.ok() || absl::IsInvalidArgument(status) || absl::IsFailedPrecondition(status));
  REQUIRE(status.ok() || (!status.message().empty() && !ReasonOf(status).empty()));
  return status.ok();
}

Checked::Checked(const Problem& problem, Meter& meter) : constraint_memory(&meter) {
  status = Check(problem, meter, *this);
}

absl::StatusOr<engine::SequenceResult> DecodeWhole(const Checked& problem, int workers,
                                                   Meter& meter) {
  VITERBI_RETURN_IF_ERROR(problem.status);
  engine::SequenceDecoder decoder(problem.model.engine, problem.options, &meter);
  VITERBI_RETURN_IF_ERROR(decoder.Start(problem.view(), problem.constraints));
  for (int part = decoder.Split(workers) - 1; part >= 0;) part -= decoder.AdvancePart(part);
  VITERBI_RETURN_IF_ERROR(RunToEnd(decoder));
  return std::move(decoder.result());
}

absl::Status Stream::Push(const engine::ObservationView& view, int64_t chunk_steps) {
  for (int64_t step = 0; step < view.steps; step += chunk_steps) {
    engine::ObservationView chunk = view.Slice(step, std::min(chunk_steps, view.steps - step));
    // A copy that dies with its chunk shows any reading of it later, or past its end.
    const auto* const bytes = static_cast<const std::byte*>(chunk.data);
    const std::vector copy(bytes, bytes + chunk.steps * chunk.row_bytes());
    chunk.data = copy.data();
    decoder.Push(chunk);
    VITERBI_RETURN_IF_ERROR(Drain(*this));
  }
  return absl::OkStatus();
}

absl::Status Stream::Close() {
  decoder.Close();
  VITERBI_RETURN_IF_ERROR(Drain(*this));
  REQUIRE(joined.first_step + std::ssize(joined.settled) == decoder.next_step());
  REQUIRE(std::isfinite(joined.log_probability.value_or(NAN)));
  return absl::OkStatus();
}

void RequireDistributions(std::span<const double> rows, int states) {
  REQUIRE(rows.size() % states == 0);
  REQUIRE(std::ranges::all_of(rows, [](double share) { return share >= 0; }));
  for (auto row = rows.begin(); row != rows.end(); row += states) {
    REQUIRE(std::abs(std::reduce(row, row + states) - 1) < 1e-9);
  }
}

}  // namespace viterbi::fuzz
