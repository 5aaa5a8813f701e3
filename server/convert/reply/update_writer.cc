#include "server/convert/reply/update_writer.h"

#include <algorithm>
#include <utility>

#include "server/convert/output_fields.h"

namespace viterbi::convert {

UpdateWriter::UpdateWriter(const CompiledModel& model, v1::PathFormat format,
                           engine::StreamUpdate update)
    : model_(model), format_(format), update_(std::move(update)) {
  for (size_t index = 0; index < outputs_.size(); ++index) {
    if (const auto field = engine::kOutputs[index].streamed) outputs_[index] = update_.*field;
  }
}

bool UpdateWriter::Next(v1::StreamingDecodeResponse& reply) {
  // A step's number, as a varint.
  constexpr size_t kStepBytes = 10;
  const size_t step_bytes = PathBytesPerStep(model_, format_);
  // The last element taken may overdraw the budget, and the fields have headers.
  int64_t budget = static_cast<int64_t>(kReplyBytes - step_bytes) - 1024;
  reply.set_steps_received(update_.steps_received);

  const int64_t first_step = update_.first_step + (settled_.data() - update_.settled.data());
  reply.set_first_step(first_step);
  const auto settled = TakePiece(settled_, step_bytes + (forced_.empty() ? 0 : kStepBytes), budget);
  AppendPath(model_, format_, settled, first_step, *reply.mutable_path());
  const int64_t end_step = first_step + std::ssize(settled);
  const auto later = std::ranges::lower_bound(forced_, end_step);
  reply.mutable_forced()->Add(forced_.data(), forced_.data() + (later - forced_.begin()));
  forced_ = {later, forced_.end()};

  for (size_t index = 0; index < outputs_.size(); ++index) {
    if (outputs_[index].empty()) continue;
    const engine::Output& output = engine::kOutputs[index];
    // Rows stay whole, unless a single one is too long for a reply.
    const int64_t row_bytes = output.width(model_.state_count) * sizeof(double);
    const bool whole_rows = row_bytes <= static_cast<int64_t>(kReplyBytes / 2);
    int64_t share =
        budget - budget % (whole_rows ? row_bytes : static_cast<int64_t>(sizeof(double)));
    const auto numbers = TakePiece(outputs_[index], sizeof(double), share);
    if (numbers.empty()) continue;
    budget -= static_cast<int64_t>(numbers.size_bytes());
    AppendNumbers(format_, numbers, whole_rows ? ColumnsOf(model_, output) : 0,
                  ArrayOf(reply, output));
  }

  AppendRanges(TakePiece(missing_, kElementBytes, budget), *reply.mutable_missing());

  const int64_t guess_step = end_step + (provisional_.data() - update_.provisional.data());
  const auto guess = TakePiece(provisional_, step_bytes, budget);
  if (!guess.empty()) AppendPath(model_, format_, guess, guess_step, *reply.mutable_provisional());

  const bool last = settled_.empty() && missing_.empty() && provisional_.empty() &&
                    std::ranges::all_of(outputs_, [](auto rest) { return rest.empty(); });
  if (last && update_.log_probability) reply.set_log_probability(*update_.log_probability);
  return last;
}

}  // namespace viterbi::convert
