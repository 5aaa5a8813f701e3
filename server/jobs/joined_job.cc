#include "server/jobs/joined_job.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "server/base/status.h"
#include "server/engine/model.h"
#include "server/engine/parallel/lane_batch.h"
#include "server/jobs/sequence_job.h"

namespace viterbi::jobs {

using scheduler::Task;
using scheduler::Work;

JoinedJob::JoinedJob(std::shared_ptr<const engine::Model> model,
                     engine::ObservationView observations, std::span<const int64_t> lengths,
                     const Failures& failed, MemoryMeter& meter)
    : model_(std::move(model)),
      observations_(observations),
      lengths_(lengths),
      failed_(failed),
      meter_(meter) {}

JoinedJob::~JoinedJob() { meter_.GiveBack(taken_bytes_); }

absl::Status JoinedJob::Take(size_t bytes) {
  VITERBI_RETURN_IF_ERROR(meter_.Take(bytes));
  taken_bytes_ += bytes;
  return absl::OkStatus();
}

Task<> JoinedJob::Run(Work& work) {
  const auto count = static_cast<int64_t>(lengths_.size());
  VITERBI_CO_RETURN_IF_ERROR(
      Take(observations_.steps * sizeof(engine::StateId) +
           count * (sizeof(double) + sizeof(int64_t) + engine::LengthGroups::kBytesPerSequence)));
  VITERBI_CO_RETURN_IF_ERROR(co_await work.Handle(taken_bytes_));
  result_.states.resize(observations_.steps);
  result_.log_probabilities.resize(count, std::numeric_limits<double>::quiet_NaN());
  first_steps_.resize(count);
  std::exclusive_scan(lengths_.begin(), lengths_.end(), first_steps_.begin(), int64_t{0});

  const engine::LengthGroups groups(lengths_, engine::LaneBatch::MaxSteps(*model_));
  BatchCursor cursor(groups.size(), engine::EstimateNanos(*model_, observations_.steps, count),
                     work.pool());
  // Each hand's missing ranges and failures.
  std::vector<Result> own(cursor.hands());
  const Work::Part hand = [&](int index, Work& its) {
    return DecodeHand(groups, cursor, own[index], its);
  };
  VITERBI_CO_RETURN_IF_ERROR(co_await work.InParallel(cursor.hands(), hand));

  VITERBI_CO_RETURN_IF_ERROR(co_await work.Handle(taken_bytes_));
  for (Result& part : own) {
    result_.missing.insert(result_.missing.end(), part.missing.begin(), part.missing.end());
    result_.failures.merge(part.failures);
  }
  std::ranges::sort(result_.missing, {}, &engine::StepRange::first);
  co_return absl::OkStatus();
}

Task<> JoinedJob::DecodeHand(const engine::LengthGroups& groups, BatchCursor& cursor, Result& own,
                             Work& work) {
  VITERBI_CO_RETURN_IF_ERROR(co_await work.NextSlice());
  engine::SequenceDecoder decoder(model_, {}, &meter_);
  engine::LaneBatch abreast(
      *model_, {observations_, lengths_, first_steps_, result_.states, result_.log_probabilities},
      &meter_);
  const auto has_failed = [this](int64_t index) { return failed_.contains(index); };
  BatchCursor::Hand hand;
  for (int64_t dealt = cursor.Next(hand); dealt >= 0; dealt = cursor.Next(hand)) {
    const std::span<const int32_t> group = groups[dealt];
    if (std::ranges::none_of(group, has_failed) && abreast.Decode(group)) {
      VITERBI_CO_RETURN_IF_ERROR(co_await work.NextSlice());
      continue;
    }
    for (const int64_t index : group) {
      absl::Status status;
      if (has_failed(index)) {
        status = failed_.at(index);
      } else {
        const auto sequence = observations_.Slice(first_steps_[index], lengths_[index]);
        status = co_await DecodeSequence(decoder, sequence, {}, work);
      }
      // A failure may come before the sequence has had a turn.
      if (!status.ok()) VITERBI_CO_RETURN_IF_ERROR(co_await work.NextSlice());
      if (absl::Status kept = Keep(index, status, decoder.result(), own); !kept.ok()) {
        cursor.Abandon();
        co_return kept;
      }
    }
  }
  co_return absl::OkStatus();
}

absl::Status JoinedJob::Keep(int64_t index, const absl::Status& status,
                             const engine::SequenceResult& decoded, Result& own) {
  if (!status.ok()) {
    own.failures.emplace(index, status);
    return Take(FailureBytes(status));
  }
  const int64_t first = first_steps_[index];
  std::ranges::copy(decoded.best.states, result_.states.begin() + first);
  result_.log_probabilities[index] = decoded.best.log_probability;
  if (decoded.missing.empty()) return absl::OkStatus();
  // Twice for a growing vector, and once more when the hands are joined.
  VITERBI_RETURN_IF_ERROR(Take(3 * decoded.missing.size() * sizeof(engine::StepRange)));
  for (const engine::StepRange& range : decoded.missing) {
    own.missing.push_back({first + range.first, first + range.end});
  }
  return absl::OkStatus();
}

}  // namespace viterbi::jobs
