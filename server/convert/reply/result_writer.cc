#include "server/convert/reply/result_writer.h"

#include <span>

#include "server/convert/output_fields.h"

namespace viterbi::convert {
namespace {

// Cuts a reply's fields into pieces, and ends a slice after about 100 µs of writing.
class Pieces {
 public:
  template <typename Element>
  std::span<const Element> Take(std::span<const Element>& rest, size_t element_bytes) {
    return TakePiece(rest, element_bytes, budget_);
  }

  // Await after each piece.
  Pause EndSliceIfSpent() {
    if (budget_ > 0) return {false};
    budget_ = kBytesPerSlice;
    return {true};
  }

 private:
  static constexpr int64_t kBytesPerSlice = 1 << 18;

  int64_t budget_ = kBytesPerSlice;
};

ReplySize SizeBesidePaths(const engine::SequenceResult& result) {
  size_t number_bytes = 0;
  for (const engine::Output& output : engine::kOutputs) {
    if (output.numbers) number_bytes += (result.*output.numbers).size() * sizeof(double);
  }
  const size_t small_messages = result.missing.size() + 4 * result.n_best.size();
  return {number_bytes + small_messages * kElementBytes, number_bytes};
}

void ReservePath(const CompiledModel& model, v1::PathFormat format, size_t steps, v1::Path& path) {
  if (format == v1::PATH_FORMAT_PACKED) {
    path.mutable_packed()->mutable_packed()->reserve(steps * PathBytesPerStep(model, format));
  } else if (format == v1::PATH_FORMAT_NAMES) {
    path.mutable_names()->Reserve(static_cast<int>(steps));
  } else if (format != v1::PATH_FORMAT_RUNS) {
    path.mutable_states()->Reserve(static_cast<int>(steps));
  }
}

void ReserveNumbers(v1::PathFormat format, size_t count, v1::Array& array) {
  if (format == v1::PATH_FORMAT_PACKED) {
    array.mutable_packed()->reserve(count * sizeof(double));
  } else {
    array.mutable_values()->Reserve(static_cast<int>(count));
  }
}

// Path 0 is the best, and those of n_best follow.
std::span<const engine::StateId> StatesOf(const engine::SequenceResult& result, size_t path) {
  return (path == 0 ? result.best : result.n_best[path - 1]).states;
}

}  // namespace

// One coroutine, since a frame for each field would show in a batch of short sequences.
Sliced WriteResult(const CompiledModel& model, v1::PathFormat format,
                   const engine::SequenceResult& result, v1::DecodeResult& message,
                   Reservation& memory) {
  Pieces pieces;
  ReplySize size = SizeBesidePaths(result);
  for (size_t index = 0; index <= result.n_best.size(); ++index) {
    for (auto rest = StatesOf(result, index); !rest.empty(); co_await pieces.EndSliceIfSpent()) {
      size += SizeOfPath(model, format, pieces.Take(rest, sizeof(engine::StateId)));
    }
  }
  co_await CheckFitsInMessage(size.wire_bytes);
  co_await memory.Grow(size.memory_bytes);

  message.set_log_probability(result.best.log_probability);
  if (result.log_likelihood) message.set_log_likelihood(*result.log_likelihood);
  for (const engine::ScoredPath& path : result.n_best) {
    message.add_paths()->set_log_probability(path.log_probability);
  }
  for (size_t index = 0; index <= result.n_best.size(); ++index) {
    v1::Path& path =
        index == 0 ? *message.mutable_path() : *message.mutable_paths(index - 1)->mutable_path();
    auto rest = StatesOf(result, index);
    const int64_t steps = std::ssize(rest);
    ReservePath(model, format, steps, path);
    // Even an empty path gets its type and shape.
    do {
      const int64_t first_step = steps - std::ssize(rest);
      AppendPath(model, format, pieces.Take(rest, PathBytesPerStep(model, format)), first_step,
                 path);
      co_await pieces.EndSliceIfSpent();
    } while (!rest.empty());
  }
  for (std::span rest(result.missing); !rest.empty(); co_await pieces.EndSliceIfSpent()) {
    AppendRanges(pieces.Take(rest, kElementBytes), *message.mutable_missing());
  }
  for (const engine::Output& output : engine::kOutputs) {
    if (!output.numbers || (result.*output.numbers).empty()) continue;
    v1::Array& array = ArrayOf(message, output);
    ReserveNumbers(format, (result.*output.numbers).size(), array);
    for (std::span rest(result.*output.numbers); !rest.empty(); co_await pieces.EndSliceIfSpent()) {
      AppendNumbers(format, pieces.Take(rest, sizeof(double)), ColumnsOf(model, output), array);
    }
  }
}

}  // namespace viterbi::convert
