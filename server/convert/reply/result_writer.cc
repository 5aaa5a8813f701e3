#include "server/convert/reply/result_writer.h"

#include <vector>

#include "common/status_macros.h"

namespace viterbi::convert {

absl::StatusOr<bool> ResultWriter::Advance() {
  // About 100 µs of writing to fresh memory.
  constexpr int64_t kBytesPerSlice = 1 << 18;
  work_left_ = kBytesPerSlice;
  if (!reserved_) {
    if (!MeasurePaths()) return false;
    VITERBI_RETURN_IF_ERROR(Reserve());
    reserved_ = true;
    part_ = 0;
  }
  for (; part_ < kFirstOfBestPaths + result_.n_best.size(); ++part_, next_ = 0) {
    if (work_left_ <= 0 || !WritePart()) return false;
  }
  message_.set_log_probability(result_.best.log_probability);
  if (result_.log_likelihood) message_.set_log_likelihood(*result_.log_likelihood);
  return true;
}

bool ResultWriter::MeasurePaths() {
  for (; part_ <= result_.n_best.size(); ++part_, next_ = 0) {
    const std::span states((part_ == 0 ? result_.best : result_.n_best[part_ - 1]).states);
    size_ +=
        SizeOfPath(model_, format_, TakePiece(states, next_, sizeof(engine::StateId), work_left_));
    if (next_ < states.size()) return false;
  }
  return true;
}

absl::Status ResultWriter::Reserve() {
  const size_t number_bytes =
      sizeof(double) *
      (result_.confidence.size() + result_.posteriors.size() + result_.filtered.size());
  const size_t small_messages = result_.missing.size() + 4 * result_.n_best.size();
  size_ += {number_bytes + small_messages * kElementBytes, number_bytes};
  VITERBI_RETURN_IF_ERROR(CheckFitsInMessage(size_.wire_bytes));
  return memory_.Grow(size_.memory_bytes);
}

bool ResultWriter::WritePart() {
  const auto write_numbers = [&](const std::vector<double>& numbers, int64_t columns, auto field) {
    return numbers.empty() || WriteNumbers(numbers, columns, *(message_.*field)());
  };
  switch (part_) {
    case kBestPath:
      return WritePath(result_.best.states, *message_.mutable_path());
    case kMissing:
      AppendRanges(TakePiece(std::span(result_.missing), next_, kElementBytes, work_left_),
                   *message_.mutable_missing());
      return next_ == result_.missing.size();
    case kConfidence:
      return write_numbers(result_.confidence, 0, &v1::DecodeResult::mutable_confidence);
    case kPosteriors:
      return write_numbers(result_.posteriors, model_.state_count,
                           &v1::DecodeResult::mutable_posteriors);
    case kFiltered:
      return write_numbers(result_.filtered, model_.state_count,
                           &v1::DecodeResult::mutable_filtered);
    default:
      break;
  }
  const engine::ScoredPath& path = result_.n_best[part_ - kFirstOfBestPaths];
  if (next_ == 0) message_.add_paths()->set_log_probability(path.log_probability);
  return WritePath(path.states, *message_.mutable_paths()->rbegin()->mutable_path());
}

bool ResultWriter::WritePath(std::span<const engine::StateId> states, v1::Path& path) {
  const size_t step_bytes = PathBytesPerStep(model_, format_);
  if (next_ == 0 && format_ == v1::PATH_FORMAT_PACKED) {
    path.mutable_packed()->mutable_packed()->reserve(states.size() * step_bytes);
  } else if (next_ == 0 && format_ == v1::PATH_FORMAT_NAMES) {
    path.mutable_names()->Reserve(static_cast<int>(states.size()));
  } else if (next_ == 0 && format_ != v1::PATH_FORMAT_RUNS) {
    path.mutable_states()->Reserve(static_cast<int>(states.size()));
  }
  const auto first_step = static_cast<int64_t>(next_);
  AppendPath(model_, format_, TakePiece(states, next_, step_bytes, work_left_), first_step, path);
  return next_ == states.size();
}

bool ResultWriter::WriteNumbers(std::span<const double> numbers, int64_t columns,
                                v1::Array& array) {
  if (next_ == 0 && format_ == v1::PATH_FORMAT_PACKED) {
    array.mutable_packed()->reserve(numbers.size_bytes());
  } else if (next_ == 0) {
    array.mutable_values()->Reserve(static_cast<int>(numbers.size()));
  }
  AppendNumbers(format_, TakePiece(numbers, next_, sizeof(double), work_left_), columns, array);
  return next_ == numbers.size();
}

}  // namespace viterbi::convert
