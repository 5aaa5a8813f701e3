#include "client/cli/decode/receiver.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "client/cli/input/source.h"
#include "client/cli/input/values.h"
#include "common/status_macros.h"
#include "common/text.h"
#include "viterbi/client/arrays.h"
#include "viterbi/client/errors.h"

namespace viterbi::cli {
namespace {

constexpr int64_t kReportedFailures = 10;

absl::Status BadReply() { return absl::InternalError("the server's reply does not fit the input"); }

void AddRanges(const google::protobuf::RepeatedPtrField<v1::StepRange>& ranges,
               std::vector<StepRange>& out) {
  for (const v1::StepRange& range : ranges) out.push_back({range.first_step(), range.end_step()});
}

template <typename T>
void Append(std::vector<T> from, std::vector<T>& to) {
  if (to.empty()) {
    to = std::move(from);
  } else {
    std::ranges::move(from, std::back_inserter(to));
  }
}

// `table` is empty or has `rows` rows.
template <typename T>
void DropRows(std::vector<T>& table, int64_t dropped, int64_t rows) {
  if (dropped > 0) table.erase(table.begin(), table.begin() + table.size() / rows * dropped);
}

// Whether the failure is one sequence's own, so that the next may succeed.
bool SpoilsOneSequence(const absl::Status& status) {
  return absl::IsInvalidArgument(status) || absl::IsFailedPrecondition(status) ||
         absl::IsResourceExhausted(status);
}

}  // namespace

Receiver::Receiver(const WriterSetup& setup, const std::vector<std::unique_ptr<Writer>>& writers,
                   Totals& totals)
    : setup_(setup), writers_(writers), totals_(totals) {}

absl::Status Receiver::Run(JobQueue& jobs) {
  absl::Status status;
  for (bool ended = false; !ended && status.ok();) {
    Job job = jobs.Pop();
    if (auto* batch = std::get_if<BatchJob>(&job)) {
      status = Take(*batch);
    } else if (auto* chunk = std::get_if<ChunkJob>(&job)) {
      status = Take(*chunk);
    } else {
      status = InFile(setup_.files[0], std::get<EndJob>(job).status);
      totals_.notes = std::move(std::get<EndJob>(job).notes);
      ended = true;
    }
    // A line of JSON may be half written.
    for (const auto& writer : writers_) {
      if (!status.ok() && open_) writer->Fail(status);
    }
    status.Update(setup_.out.Flush());
  }
  return status;
}

absl::Status Receiver::Take(BatchJob& job) {
  VITERBI_ASSIGN_OR_RETURN(const v1::BatchDecodeResponse reply, job.reply.get());
  if (reply.has_joined()) return TakeJoined(job, reply.joined());
  auto outcome = reply.outcomes().begin();
  for (const Block& sequence : job.sequences) {
    VITERBI_RETURN_IF_ERROR(Begin(sequence));
    if (!sequence.fault.ok()) {
      VITERBI_RETURN_IF_ERROR(Fail(sequence.fault, sequence, 0));
      continue;
    }
    if (outcome == reply.outcomes().end()) return BadReply();
    VITERBI_RETURN_IF_ERROR(outcome->has_error()
                                ? Fail(client::StatusOf(outcome->error()), sequence, 0)
                                : TakeResult(sequence, outcome->result()));
    ++outcome;
  }
  return absl::OkStatus();
}

absl::Status Receiver::TakeJoined(const BatchJob& job, const v1::JoinedResults& results) {
  VITERBI_ASSIGN_OR_RETURN(const std::vector<int32_t> states, StatesOf(results.path()));
  VITERBI_ASSIGN_OR_RETURN(const std::vector<double> scores,
                           client::Numbers(results.log_probabilities()));
  auto gap = results.missing().begin();
  int64_t start = 0;
  int64_t index = 0;
  for (const Block& sequence : job.sequences) {
    VITERBI_RETURN_IF_ERROR(Begin(sequence));
    if (!sequence.fault.ok()) {
      VITERBI_RETURN_IF_ERROR(Fail(sequence.fault, sequence, 0));
      continue;
    }
    const int64_t end = start + sequence.steps;
    if (end > std::ssize(states) || index >= std::ssize(scores)) return BadReply();
    std::vector<StepRange> missing;
    for (; gap != results.missing().end() && gap->first_step() < end; ++gap) {
      missing.push_back({gap->first_step() - start, gap->end_step() - start});
    }
    if (const auto error = results.errors().find(index); error != results.errors().end()) {
      VITERBI_RETURN_IF_ERROR(Fail(client::StatusOf(error->second), sequence, 0));
    } else {
      const std::vector<double> observations = ToDoubles(sequence.values);
      Stretch stretch;
      stretch.states = std::span(states).subspan(start, sequence.steps);
      stretch.missing = missing;
      stretch.carried = sequence.carried;
      stretch.observations = observations;
      stretch.log_probability = scores[index];
      Write(stretch);
    }
    start = end;
    ++index;
  }
  return absl::OkStatus();
}

absl::Status Receiver::TakeResult(const Block& sequence, const v1::DecodeResult& result) {
  VITERBI_ASSIGN_OR_RETURN(const std::vector<int32_t> states, StatesOf(result.path()));
  if (std::ssize(states) != sequence.steps) return BadReply();
  VITERBI_ASSIGN_OR_RETURN(const std::vector<double> confidence,
                           client::Numbers(result.confidence()));
  VITERBI_ASSIGN_OR_RETURN(const std::vector<double> posteriors,
                           client::Numbers(result.posteriors()));
  VITERBI_ASSIGN_OR_RETURN(const std::vector<double> filtered, client::Numbers(result.filtered()));
  std::vector<RankedPath> paths;
  for (const v1::ScoredPath& path : result.paths()) {
    VITERBI_ASSIGN_OR_RETURN(std::vector<int32_t> ranked, StatesOf(path.path()));
    paths.push_back({std::move(ranked), path.log_probability()});
  }
  std::vector<StepRange> missing;
  AddRanges(result.missing(), missing);
  const std::vector<double> observations = ToDoubles(sequence.values);

  Stretch stretch;
  stretch.states = states;
  stretch.missing = missing;
  stretch.carried = sequence.carried;
  stretch.observations = observations;
  stretch.filtered = filtered;
  stretch.confidence = confidence;
  stretch.posteriors = posteriors;
  stretch.paths = paths;
  stretch.log_probability = result.log_probability();
  if (result.has_log_likelihood()) stretch.log_likelihood = result.log_likelihood();
  Write(stretch);
  return absl::OkStatus();
}

absl::Status Receiver::Take(ChunkJob& job) {
  Block& block = job.block;
  if (job.stream != stream_) {
    stream_ = job.stream;
    backlog_ = {};
    VITERBI_RETURN_IF_ERROR(Begin(block));
  }
  if (!open_) return absl::OkStatus();  // An earlier chunk failed.
  const int64_t first_step = std::exchange(backlog_.end_step, backlog_.end_step + block.steps);
  Append(std::move(block.carried), backlog_.carried);
  Append(ToDoubles(block.values), backlog_.observations);
  absl::Status status = block.fault;
  if (status.ok() && block.steps > 0) status = TakeUpdate(*stream_);
  if (status.ok() && block.ends_sequence) status = TakeUpdate(*stream_);
  if (status.ok()) return status;
  stream_->Cancel();
  return Fail(status, block, first_step);
}

absl::Status Receiver::TakeUpdate(client::Stream& stream) {
  VITERBI_ASSIGN_OR_RETURN(const std::optional<client::Update> update, stream.Receive());
  if (!update) return BadReply();
  VITERBI_ASSIGN_OR_RETURN(const std::vector<int32_t> states, StatesOf(update->path()));
  VITERBI_ASSIGN_OR_RETURN(const std::vector<int32_t> provisional, StatesOf(update->provisional()));
  VITERBI_ASSIGN_OR_RETURN(std::vector<double> filtered, client::Numbers(update->filtered()));
  const int64_t unsettled = backlog_.end_step - backlog_.first_step;
  if (std::ssize(states) + std::ssize(provisional) > unsettled) return BadReply();
  Append(std::move(filtered), backlog_.filtered);
  AddRanges(update->missing(), backlog_.missing);

  Stretch stretch;
  stretch.first_step = backlog_.first_step;
  stretch.states = states;
  stretch.provisional = provisional;
  stretch.forced = {update->forced().data(), static_cast<size_t>(update->forced_size())};
  stretch.missing = backlog_.missing;
  stretch.carried = backlog_.carried;
  stretch.observations = backlog_.observations;
  stretch.filtered = backlog_.filtered;
  if (update->has_log_probability()) stretch.log_probability = update->log_probability();
  Write(stretch);

  DropRows(backlog_.carried, std::ssize(states), unsettled);
  DropRows(backlog_.observations, std::ssize(states), unsettled);
  DropRows(backlog_.filtered, std::ssize(states), unsettled);
  backlog_.first_step = stretch.end_step();
  std::erase_if(backlog_.missing,
                [&](StepRange gap) { return gap.end_step <= backlog_.first_step; });
  return absl::OkStatus();
}

absl::Status Receiver::Begin(const Block& block) {
  ++totals_.sequences;
  for (const auto& writer : writers_) VITERBI_RETURN_IF_ERROR(writer->Begin(block));
  open_ = true;
  return absl::OkStatus();
}

void Receiver::Write(const Stretch& stretch) {
  for (const auto& writer : writers_) writer->Write(stretch);
  totals_.steps += std::ssize(stretch.states);
  totals_.forced_steps += std::ssize(stretch.forced);
  totals_.log_probability += stretch.log_probability.value_or(0);
  open_ = !stretch.log_probability;
}

absl::Status Receiver::Fail(const absl::Status& status, const Block& block, int64_t first_step) {
  if (!SpoilsOneSequence(status)) return status;
  v1::Error error = client::ErrorOf(status);
  // The reader's own faults name their line already.
  if (block.fault.ok() && error.has_step() && error.step() >= first_step &&
      error.step() < first_step + block.steps) {
    if (const int64_t line = block.LineOf(error.step() - first_step); line > 0) {
      error.set_message(fmt::format("line {}: {}", line, error.message()));
    }
  }
  for (const auto& writer : writers_) writer->Fail(client::StatusOf(error));
  open_ = false;
  if (!setup_.layout.many_sequences)
    return InFile(setup_.files[block.file], client::StatusOf(error));

  error.set_message(fmt::format("sequence {}: {}", Quoted(block.sequence), error.message()));
  const absl::Status failure = InFile(setup_.files[block.file], client::StatusOf(error));
  first_failure_.Update(failure);
  if (++totals_.failed_sequences <= kReportedFailures) Tell(MessageOf(failure));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<int32_t>> Receiver::StatesOf(const v1::Path& path) const {
  VITERBI_ASSIGN_OR_RETURN(std::vector<int32_t> states, client::States(path));
  uint32_t highest = 0;
  for (const int32_t state : states) highest = std::max<uint32_t>(highest, state);
  if (highest >= setup_.names.states.size()) return BadReply();
  return states;
}

}  // namespace viterbi::cli
