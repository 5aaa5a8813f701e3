#include "server/convert/reply/results.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "absl/strings/str_format.h"
#include "server/base/status.h"

namespace viterbi::convert {
namespace {

using engine::StateId;

// A tag and a length.
constexpr size_t kFieldHeaderBytes = 2;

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

size_t NameBytes(const CompiledModel& model, StateId state) {
  return model.states.empty() ? std::to_string(state).size() : model.states[state].size();
}

// Leaves out the text of names, and runs altogether.
ReplySize LeastSizeOfPath(const CompiledModel& model, v1::PathFormat format, size_t steps) {
  if (format == v1::PATH_FORMAT_RUNS) return {};
  if (format == v1::PATH_FORMAT_NAMES) return {steps * kElementBytes, steps * kFieldHeaderBytes};
  const size_t bytes = steps * PathBytesPerStep(model, format);
  return {bytes, format == v1::PATH_FORMAT_PACKED ? bytes : steps};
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

ReplySize SizeOfPath(const CompiledModel& model, v1::PathFormat format,
                     std::span<const StateId> states) {
  ReplySize size = LeastSizeOfPath(model, format, states.size());
  if (format == v1::PATH_FORMAT_NAMES) {
    size_t text = 0;
    for (const StateId state : states) text += NameBytes(model, state);
    size += {text, text};
  } else if (format == v1::PATH_FORMAT_RUNS) {
    ForEachRun(model, states, [&](size_t first, size_t /*end*/) {
      const size_t text = model.labels.empty()
                              ? NameBytes(model, states[first])
                              : model.labels[model.label_of_state[states[first]]].size();
      size += {2 * kElementBytes + text, 2 * kFieldHeaderBytes + text};
    });
  }
  return size;
}

ReplySize LeastSizeOfResult(const CompiledModel& model, v1::PathFormat format,
                            const engine::SequenceOptions& options, int64_t steps) {
  // Far past any limit, and short of overflow.
  constexpr int64_t kMostCells = int64_t{1} << 56;
  size_t numbers = 0;
  for (const engine::Output& output : engine::kOutputs) {
    if (!(options.*output.asked)) continue;
    numbers += std::min(steps * output.width(model.state_count), kMostCells);
  }
  ReplySize size = LeastSizeOfPath(model, format, (1 + options.n_best) * steps);
  return size += {numbers * sizeof(double), numbers * sizeof(double)};
}

absl::Status CheckFitsInMessage(size_t wire_bytes) {
  if (wire_bytes <= std::numeric_limits<int32_t>::max()) return absl::OkStatus();
  return WithReason(
      absl::ResourceExhaustedError(absl::StrFormat(
          "the reply would take %d bytes or more, over the 2 GiB that a message can hold; ask for "
          "less, decode shorter pieces, or use a stream",
          wire_bytes)),
      "REPLY_TOO_LARGE");
}

}  // namespace viterbi::convert
