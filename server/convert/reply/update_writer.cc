#include "server/convert/reply/update_writer.h"

#include <algorithm>
#include <span>

namespace viterbi::convert {

bool UpdateWriter::Next(v1::StreamingDecodeResponse& reply) {
  // A step's number, as a varint.
  constexpr size_t kStepBytes = 10;
  const size_t step_bytes = PathBytesPerStep(model_, format_);
  // The last element taken may overdraw the budget, and the fields have headers.
  int64_t budget = static_cast<int64_t>(kReplyBytes - step_bytes) - 1024;
  reply.set_steps_received(update_.steps_received);

  const int64_t first_step = update_.first_step + static_cast<int64_t>(settled_);
  reply.set_first_step(first_step);
  const auto settled = TakePiece(std::span(update_.settled), settled_,
                                 step_bytes + (update_.forced.empty() ? 0 : kStepBytes), budget);
  AppendPath(model_, format_, settled, first_step, *reply.mutable_path());
  const int64_t end_step = first_step + std::ssize(settled);
  for (; forced_ < update_.forced.size() && update_.forced[forced_] < end_step; ++forced_) {
    reply.add_forced(update_.forced[forced_]);
  }

  // Rows stay whole, unless a single one is too long for a reply.
  const size_t columns = model_.state_count;
  const size_t unit = columns * sizeof(double) <= kReplyBytes / 2 ? columns : 1;
  const size_t fitting = std::max<int64_t>(budget, 0) / sizeof(double) / unit * unit;
  if (const size_t count = std::min(update_.filtered.size() - filtered_, fitting); count > 0) {
    AppendNumbers(format_, std::span(update_.filtered).subspan(filtered_, count),
                  unit == columns ? model_.state_count : 0, *reply.mutable_filtered());
    filtered_ += count;
    budget -= static_cast<int64_t>(count * sizeof(double));
  }

  AppendRanges(TakePiece(std::span(update_.missing), missing_, kElementBytes, budget),
               *reply.mutable_missing());

  const int64_t guess_step = end_step + static_cast<int64_t>(provisional_);
  const auto guess = TakePiece(std::span(update_.provisional), provisional_, step_bytes, budget);
  if (!guess.empty()) AppendPath(model_, format_, guess, guess_step, *reply.mutable_provisional());

  const bool last = settled_ == update_.settled.size() && filtered_ == update_.filtered.size() &&
                    missing_ == update_.missing.size() &&
                    provisional_ == update_.provisional.size();
  if (last && update_.log_probability) reply.set_log_probability(*update_.log_probability);
  return last;
}

}  // namespace viterbi::convert
