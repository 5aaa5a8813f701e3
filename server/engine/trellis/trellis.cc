#include "server/engine/trellis/trellis.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace viterbi::engine {
namespace {

constexpr size_t kResidentSegments = 24;
constexpr int64_t kMaxUsualSteps = 1 << 18;
// Settling costs as much as some dozens of steps, but lets the trellis reuse memory that is still
// in the cache.
constexpr int64_t kCrowdedSteps = 2048;

}  // namespace

Trellis::Trellis(Recurrence& recurrence, int stride, const Options& options, Pace& pace,
                 MemoryMeter* meter)
    : recurrence_(recurrence),
      stride_(stride),
      record_bytes_(recurrence.record_bytes()),
      usual_steps_(std::clamp<int64_t>(options.bytes / kResidentSegments / record_bytes_, 1,
                                       kMaxUsualSteps)),
      options_(options),
      pace_(pace),
      meter_(meter),
      row_(meter),
      recomputed_records_(meter),
      recomputed_row_(meter) {}

absl::Status Trellis::Restart(const StartRow& start) {
  DropBefore(end_);
  first_move_ = start.step + start.row.empty();
  end_ = start.step;
  total_ = start.total;
  VITERBI_RETURN_IF_ERROR(row_.Fit(stride_));
  if (start.row.empty()) return absl::OkStatus();
  std::fill(std::ranges::copy(start.row, row()).out, row() + stride_, kImpossible);
  return absl::OkStatus();
}

bool Trellis::IsSmallAndFrugal() const {
  return options_.frugal && evicted_count_ == 0 && resident_bytes_ < options_.bytes / 8;
}

int64_t Trellis::CapacityFor(int64_t expected_end) const {
  const int64_t coming = expected_end - end_;
  const int64_t window = end_ - first_step();
  if (IsSmallAndFrugal()) return std::min((coming + 1) / 2, usual_steps_);
  if (window == 0 && coming <= usual_steps_) return coming;
  // A stream of tiny chunks starts with tiny segments, and they grow with its window.
  const int64_t wanted = std::max(coming, std::min<int64_t>(window, 256));
  // Only a whole sequence's window that has outgrown its memory is taken to grow on to the end.
  const int64_t longest_window = window + (evicted_count_ > 0 && !options_.streaming ? coming : 0);
  return std::max<int64_t>(std::min(wanted, usual_steps_), std::sqrt(longest_window));
}

absl::Status Trellis::Open(int64_t expected_end) {
  std::unique_ptr<Segment> segment;
  if (spare_.empty()) {
    segment = std::make_unique<Segment>(meter_);
  } else {
    segment = std::move(spare_.back());
    spare_.pop_back();
  }
  segment->first = end_;
  segment->steps = 0;
  segment->capacity = CapacityFor(expected_end);
  segment->ancestors_step = segment->roots_step = -1;
  const size_t bytes = segment->capacity * record_bytes_;
  while (options_.may_evict && resident_bytes_ + bytes > options_.bytes &&
         evicted_count_ + 1 < segments_.size()) {
    Segment& oldest = *segments_[evicted_count_++];
    resident_bytes_ -= oldest.capacity * record_bytes_;
    if (!oldest.start_row.data()) continue;
    std::swap(segment->records, oldest.records);
    oldest.records.Release();
  }
  if (options_.frugal && segment->records.size() > bytes) segment->records.Release();
  VITERBI_RETURN_IF_ERROR(segment->records.Fit(bytes));
  if (IsSmallAndFrugal()) {
    segment->start_row.Release();
  } else if (options_.may_evict) {
    VITERBI_RETURN_IF_ERROR(segment->start_row.Fit(stride_));
    if (end_ >= first_move_) std::copy_n(row(), stride_, segment->start_row.data());
  }
  resident_bytes_ += bytes;
  segments_.push_back(std::move(segment));
  return absl::OkStatus();
}

Sliced Trellis::Extend(int64_t end, int64_t expected_end, StateId* leaders) {
  if (segments_.empty() || segments_.back()->full()) co_await Open(expected_end);
  Segment& segment = *segments_.back();
  comeback_ = false;
  while (end_ < end && !segment.full() && !comeback_) {
    Recurrence::Run run{end_,
                        end_ < first_move_,
                        std::min(end - end_, segment.capacity - segment.steps),
                        row(),
                        &total_,
                        &segment.records[segment.steps * record_bytes_],
                        leaders};
    co_await recurrence_.Advance(run);
    if (leaders) leaders += run.steps;
    end_ += run.steps;
    comeback_ = run.comeback;
    segment.steps += run.steps;
    co_await pace_.Spend(run.nanos);
  }
}

void Trellis::Rewind(const StartRow& start) {
  if (end_ > start.step) {
    Segment& segment = *segments_.back();
    segment.steps -= end_ - start.step;
    segment.ancestors_step = segment.roots_step = -1;
  }
  end_ = start.step;
  total_ = start.total;
  std::ranges::copy(start.row, row());
}

void Trellis::DropBefore(int64_t step) {
  size_t count = 0;
  for (; count < segments_.size() && segments_[count]->end() <= step; ++count) {
    if (count < evicted_count_) continue;
    resident_bytes_ -= segments_[count]->capacity * record_bytes_;
    spare_.push_back(std::move(segments_[count]));
  }
  if (count == 0) return;
  segments_.erase(segments_.begin(), segments_.begin() + count);
  evicted_count_ -= std::min(count, evicted_count_);
  recomputed_ = nullptr;
}

void Trellis::Trim() {
  spare_.resize(std::min<size_t>(spare_.size(), !options_.frugal));
  if (options_.frugal) recurrence_.Trim();
  recomputed_ = nullptr;
  recomputed_records_.Release();
}

bool Trellis::crowded() const {
  if (segments_.empty() || !segments_.back()->full()) return false;
  return end_ - first_step() >= kCrowdedSteps || resident_bytes_ >= options_.bytes / 2;
}

Sliced Trellis::Recompute(const Segment& segment) {
  co_await recomputed_row_.Fit(stride_);
  if (segment.first >= first_move_) {
    std::copy_n(segment.start_row.data(), stride_, recomputed_row_.data());
  }
  co_await Rerun({segment.first, segment.end()}, recomputed_row_.data());
  recomputed_ = &segment;
}

Sliced Trellis::CarryRow(StepRange steps, double* row) {
  for (int64_t first = steps.first; first < steps.end; first += usual_steps_) {
    co_await Rerun({first, std::min(first + usual_steps_, steps.end)}, row);
  }
}

Sliced Trellis::Rerun(StepRange steps, double* row) {
  recomputed_ = nullptr;
  co_await recomputed_records_.Fit((steps.end - steps.first) * record_bytes_);
  ExactSum unwanted;
  for (int64_t step = steps.first; step < steps.end;) {
    Recurrence::Run run{
        step, step < first_move_, steps.end - step,
        row,  &unwanted,          &recomputed_records_[(step - steps.first) * record_bytes_]};
    co_await recurrence_.Advance(run);
    step += run.steps;
    co_await pace_.Spend(run.nanos);
  }
}

}  // namespace viterbi::engine
