#include "server/convert/results.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "absl/strings/str_format.h"
#include "server/convert/status.h"

namespace viterbi::convert {
namespace {

using engine::StateId;

// About 100 µs of writing to fresh memory.
constexpr int64_t kBytesPerSlice = 1 << 18;
// What a small message or a string takes on the heap, with the pointer to it.
constexpr size_t kElementBytes = 64;
// A step's number, as a varint.
constexpr size_t kStepBytes = 10;

size_t PackedWidth(const CompiledModel& model) {
  if (model.state_count <= 1 << 8) return 1;
  return model.state_count <= 1 << 16 ? 2 : 4;
}

template <typename Index>
void AppendPacked(std::span<const StateId> states, v1::ElementType type, v1::Array& array) {
  std::string& bytes = *array.mutable_packed();
  const size_t start = bytes.size();
  bytes.resize(start + states.size() * sizeof(Index));
  auto* __restrict indices = reinterpret_cast<Index*>(bytes.data() + start);
  // A fixed count lets the compiler use vectors at -O2.
  constexpr size_t kBlock = 16;
  size_t i = 0;
  for (; i + kBlock <= states.size(); i += kBlock) {
    Index block[kBlock];
    for (size_t j = 0; j < kBlock; ++j) block[j] = static_cast<Index>(states[i + j]);
    std::memcpy(indices + i, block, sizeof block);
  }
  for (; i < states.size(); ++i) indices[i] = static_cast<Index>(states[i]);
  array.set_type(type);
  array.clear_shape();
  array.add_shape(static_cast<int64_t>(bytes.size() / sizeof(Index)));
}

std::string NameOf(const CompiledModel& model, StateId state) {
  return model.states.empty() ? std::to_string(state) : model.states[state];
}

// Calls `visit(first, end)` for each run of `states` that shares a label.
template <typename Visit>
void ForEachRun(const CompiledModel& model, std::span<const StateId> states, Visit visit) {
  const auto& labels = model.label_of_state;
  size_t first = 0;
  for (size_t step = 1; step < states.size(); ++step) {
    if (states[step] == states[step - 1]) continue;
    if (!labels.empty() && labels[states[step]] == labels[states[step - 1]]) continue;
    visit(std::exchange(first, step), step);
  }
  if (!states.empty()) visit(first, states.size());
}

void AppendRuns(const CompiledModel& model, std::span<const StateId> states, int64_t first_step,
                v1::Path& path) {
  ForEachRun(model, states, [&](int64_t first, int64_t end) {
    std::string label = model.labels.empty() ? NameOf(model, states[first])
                                             : model.labels[model.label_of_state[states[first]]];
    v1::Run* run = path.runs().empty() ? nullptr : &*path.mutable_runs()->rbegin();
    if (run == nullptr || first > 0 || run->end_step() != first_step || run->label() != label) {
      run = path.add_runs();
      run->set_first_step(first_step + first);
      run->set_label(std::move(label));
    }
    run->set_end_step(first_step + end);
  });
}

// The elements from `next` on that `budget` pays for, the last one even in part. Advances both.
template <typename Element>
std::span<const Element> TakePiece(std::span<const Element> all, size_t& next, size_t element_bytes,
                                   int64_t& budget) {
  const size_t affordable = budget <= 0 ? 0 : (budget + element_bytes - 1) / element_bytes;
  const auto piece = all.subspan(next, std::min(all.size() - next, affordable));
  next += piece.size();
  budget -= static_cast<int64_t>(piece.size() * element_bytes);
  return piece;
}

// For a field that is allocated whole, before it is filled.
absl::Status ReserveField(size_t bytes, engine::Reservation& memory) {
  if (bytes < std::numeric_limits<int32_t>::max()) return memory.Grow(bytes);
  return engine::WithReason(
      absl::ResourceExhaustedError(absl::StrFormat(
          "a field of the reply would take %d bytes, and a message holds at most 2 GiB; decode "
          "shorter pieces, or use a stream",
          bytes)),
      "REPLY_TOO_LARGE");
}

}  // namespace

void AppendPath(const CompiledModel& model, v1::PathFormat format, std::span<const StateId> states,
                int64_t first_step, v1::Path& path) {
  if (format == v1::PATH_FORMAT_PACKED) {
    const size_t width = PackedWidth(model);
    v1::Array& array = *path.mutable_packed();
    if (width == 1) AppendPacked<uint8_t>(states, v1::ELEMENT_TYPE_UINT8, array);
    if (width == 2) AppendPacked<uint16_t>(states, v1::ELEMENT_TYPE_UINT16, array);
    if (width == 4) AppendPacked<uint32_t>(states, v1::ELEMENT_TYPE_UINT32, array);
  } else if (format == v1::PATH_FORMAT_NAMES) {
    for (const StateId state : states) path.add_names(NameOf(model, state));
  } else if (format == v1::PATH_FORMAT_RUNS) {
    AppendRuns(model, states, first_step, path);
  } else {
    path.mutable_states()->Add(states.data(), states.data() + states.size());
  }
}

void AppendNumbers(v1::PathFormat format, std::span<const double> numbers, int64_t columns,
                   v1::Array& array) {
  if (format == v1::PATH_FORMAT_PACKED) {
    array.set_type(v1::ELEMENT_TYPE_FLOAT64);
    array.mutable_packed()->append(reinterpret_cast<const char*>(numbers.data()),
                                   numbers.size_bytes());
  } else {
    array.mutable_values()->Add(numbers.data(), numbers.data() + numbers.size());
  }
  const auto count = array.values_size() + static_cast<int64_t>(array.packed().size() / 8);
  const bool in_rows = columns > 0 && count % columns == 0;
  array.clear_shape();
  array.add_shape(in_rows ? count / columns : count);
  if (in_rows) array.add_shape(columns);
}

void AppendRanges(std::span<const engine::StepRange> ranges,
                  google::protobuf::RepeatedPtrField<v1::StepRange>& messages) {
  for (const engine::StepRange& range : ranges) {
    v1::StepRange& message = *messages.Add();
    message.set_first_step(range.first);
    message.set_end_step(range.end);
  }
}

size_t PathBytesPerStep(const CompiledModel& model, v1::PathFormat format) {
  if (format == v1::PATH_FORMAT_PACKED) return PackedWidth(model);
  if (format == v1::PATH_FORMAT_NAMES) return kElementBytes + model.longest_name_bytes;
  if (format == v1::PATH_FORMAT_RUNS) return 2 * kElementBytes + model.longest_name_bytes;
  return sizeof(StateId);
}

absl::StatusOr<bool> ResultWriter::Advance() {
  work_left_ = kBytesPerSlice;
  for (; part_ < kFirstOfBestPaths + result_.n_best.size(); ++part_, written_ = 0) {
    if (work_left_ <= 0) return false;
    VITERBI_ASSIGN_OR_RETURN(const bool whole, WritePart());
    if (!whole) return false;
  }
  message_.set_log_probability(result_.best.log_probability);
  if (result_.log_likelihood) message_.set_log_likelihood(*result_.log_likelihood);
  return true;
}

absl::StatusOr<bool> ResultWriter::WritePart() {
  const auto write_numbers = [&](const std::vector<double>& numbers, int64_t columns, auto field) {
    return numbers.empty() ? true : WriteNumbers(numbers, columns, *(message_.*field)());
  };
  switch (part_) {
    case kBestPath:
      return WritePath(result_.best.states, *message_.mutable_path());
    case kMissing:
      return WriteMissing();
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
  if (written_ == 0) {
    VITERBI_RETURN_IF_ERROR(memory_.Grow(4 * kElementBytes));
    message_.add_paths()->set_log_probability(path.log_probability);
  }
  return WritePath(path.states, *message_.mutable_paths()->rbegin()->mutable_path());
}

absl::StatusOr<bool> ResultWriter::WritePath(std::span<const StateId> states, v1::Path& path) {
  const size_t step_bytes = PathBytesPerStep(model_, format_);
  if (written_ == 0 && format_ != v1::PATH_FORMAT_RUNS) {
    if (format_ == v1::PATH_FORMAT_NAMES) {
      VITERBI_RETURN_IF_ERROR(memory_.Grow(states.size() * step_bytes));
    } else {
      VITERBI_RETURN_IF_ERROR(ReserveField(states.size() * step_bytes, memory_));
      if (format_ == v1::PATH_FORMAT_PACKED) {
        path.mutable_packed()->mutable_packed()->reserve(states.size() * step_bytes);
      } else {
        path.mutable_states()->Reserve(static_cast<int>(states.size()));
      }
    }
  }
  const auto first_step = static_cast<int64_t>(written_);
  const auto piece = TakePiece(states, written_, step_bytes, work_left_);
  if (format_ == v1::PATH_FORMAT_RUNS) {
    size_t runs = 0;
    ForEachRun(model_, piece, [&](size_t first, size_t /*end*/) {
      // A run that merely goes on into this piece is paid for.
      runs += first > 0 || first_step == 0 || states[first_step - 1] != piece[0];
    });
    VITERBI_RETURN_IF_ERROR(memory_.Grow(runs * step_bytes));
  }
  AppendPath(model_, format_, piece, first_step, path);
  return written_ == states.size();
}

absl::StatusOr<bool> ResultWriter::WriteNumbers(std::span<const double> numbers, int64_t columns,
                                                v1::Array& array) {
  if (written_ == 0) {
    VITERBI_RETURN_IF_ERROR(ReserveField(numbers.size_bytes(), memory_));
    if (format_ == v1::PATH_FORMAT_PACKED) {
      array.mutable_packed()->reserve(numbers.size_bytes());
    } else {
      array.mutable_values()->Reserve(static_cast<int>(numbers.size()));
    }
  }
  AppendNumbers(format_, TakePiece(numbers, written_, sizeof(double), work_left_), columns, array);
  return written_ == numbers.size();
}

absl::StatusOr<bool> ResultWriter::WriteMissing() {
  const auto piece = TakePiece(std::span(result_.missing), written_, kElementBytes, work_left_);
  VITERBI_RETURN_IF_ERROR(memory_.Grow(piece.size() * kElementBytes));
  AppendRanges(piece, *message_.mutable_missing());
  return written_ == result_.missing.size();
}

bool UpdateWriter::Next(v1::StreamingDecodeResponse& reply) {
  const engine::StreamUpdate& update = update_;
  const size_t step_bytes = PathBytesPerStep(model_, format_);
  // The last element taken may overdraw the budget, and the fields have headers.
  int64_t budget = static_cast<int64_t>(kReplyBytes - step_bytes) - 1024;
  reply.set_steps_received(update.steps_received);

  const int64_t first_step = update.first_step + static_cast<int64_t>(settled_);
  reply.set_first_step(first_step);
  const auto settled = TakePiece(std::span(update.settled), settled_,
                                 step_bytes + (update.forced.empty() ? 0 : kStepBytes), budget);
  AppendPath(model_, format_, settled, first_step, *reply.mutable_path());
  const int64_t end_step = first_step + std::ssize(settled);
  for (; forced_ < update.forced.size() && update.forced[forced_] < end_step; ++forced_) {
    reply.add_forced(update.forced[forced_]);
  }

  // Rows stay whole, unless a single one is too long for a reply.
  const size_t columns = model_.state_count;
  const size_t unit = columns * sizeof(double) <= kReplyBytes / 2 ? columns : 1;
  const size_t fitting = std::max<int64_t>(budget, 0) / sizeof(double) / unit * unit;
  if (const size_t count = std::min(update.filtered.size() - filtered_, fitting); count > 0) {
    AppendNumbers(format_, std::span(update.filtered).subspan(filtered_, count),
                  unit == columns ? model_.state_count : 0, *reply.mutable_filtered());
    filtered_ += count;
    budget -= static_cast<int64_t>(count * sizeof(double));
  }

  AppendRanges(TakePiece(std::span(update.missing), missing_, kElementBytes, budget),
               *reply.mutable_missing());

  const int64_t guess_step = end_step + static_cast<int64_t>(provisional_);
  const auto guess = TakePiece(std::span(update.provisional), provisional_, step_bytes, budget);
  if (!guess.empty()) AppendPath(model_, format_, guess, guess_step, *reply.mutable_provisional());

  const bool last = settled_ == update.settled.size() && filtered_ == update.filtered.size() &&
                    missing_ == update.missing.size() && provisional_ == update.provisional.size();
  if (last && update.log_probability) reply.set_log_probability(*update.log_probability);
  return last;
}

}  // namespace viterbi::convert
