#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "client/cli/input/formats.h"
#include "common/status_macros.h"

namespace viterbi::cli {
namespace {

absl::Status Mismatch(int64_t total, std::string_view steps) {
  return absl::InvalidArgumentError(
      fmt::format("--lengths add up to {} steps, but the file has {}", total, steps));
}

class LengthsReader final : public Reader {
 public:
  LengthsReader(std::unique_ptr<Reader> reader, std::vector<int64_t> lengths, int64_t total)
      : reader_(std::move(reader)), lengths_(std::move(lengths)), total_(total) {
    layout_ = reader_->layout();
    layout_.many_sequences = true;
  }

  absl::StatusOr<bool> Next(int64_t max_steps, Block& block) override {
    if (sequence_ == lengths_.size()) {
      for (Block rest;; rest = {}) {
        VITERBI_ASSIGN_OR_RETURN(const bool more, reader_->Next(1, rest));
        if (!more) return false;
        if (rest.steps > 0) return Mismatch(total_, "more");
      }
    }
    int64_t& left = lengths_[sequence_];
    if (left > 0) {
      VITERBI_ASSIGN_OR_RETURN(const bool more, reader_->Next(std::min(max_steps, left), block));
      if (!more) return Mismatch(total_, std::to_string(steps_));
    }
    left -= block.steps;
    steps_ += block.steps;
    block.sequence = std::to_string(sequence_);
    block.ends_sequence = left == 0;
    if (block.ends_sequence) {
      ++sequence_;
      reader_->StartSequence();
    }
    return true;
  }

  std::vector<std::string> Notes() const override { return reader_->Notes(); }

 private:
  const std::unique_ptr<Reader> reader_;
  // What is left of each.
  std::vector<int64_t> lengths_;
  const int64_t total_;
  size_t sequence_ = 0;
  int64_t steps_ = 0;
};

}  // namespace

MaybeReader SplitByLengths(std::unique_ptr<Reader> reader, std::vector<int64_t> lengths) {
  const Layout& layout = reader->layout();
  if (layout.many_sequences) {
    return absl::InvalidArgumentError("--lengths cannot split a file that has its own sequences");
  }
  const int64_t total = std::reduce(lengths.begin(), lengths.end());
  if (layout.steps && *layout.steps != total) return Mismatch(total, std::to_string(*layout.steps));
  return std::make_unique<LengthsReader>(std::move(reader), std::move(lengths), total);
}

}  // namespace viterbi::cli
