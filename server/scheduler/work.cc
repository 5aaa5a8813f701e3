#include "server/scheduler/work.h"

#include <vector>

namespace viterbi::scheduler {

using Priority = WorkerPool::Priority;

void Work::Turn::await_suspend(std::coroutine_handle<> coroutine) {
  queued_at_ = Clock::now();
  work_.RequireWorker();
  const bool keep_place = priority_ == Priority::kYoung && work_.turns_ > 1;
  if (priority_ != Priority::kUnsliced) ++work_.turns_;
  pool_->Enqueue(priority_, coroutine, keep_place);
}

absl::Status Work::Turn::await_resume() {
  if (pool_ != nullptr) work_.queue_time_ += Clock::now() - queued_at_;
  return work_.CheckStopped();
}

absl::Status Work::CheckStopped() {
  absl::Status reason = status();
  if (!reason.ok()) pool_.TryStay(Priority::kUnsliced);
  return reason;
}

Work::Turn Work::NextSlice() {
  constexpr int kYoungTurns = 40;
  const Priority priority = turns_ == 0            ? Priority::kFresh
                            : turns_ < kYoungTurns ? Priority::kYoung
                                                   : Priority::kOld;
  const bool in_place = in_place_until_ != Clock::time_point() && Clock::now() < in_place_until_;
  return {*this, in_place || root_->stopped_ || pool_.TryStay(priority) ? nullptr : &pool_,
          priority};
}

Work::Turn Work::BlockOn(WorkerPool& pool) {
  RequireWorker();
  return {*this, root_->stopped_ || pool.TryStay(Priority::kUnsliced) ? nullptr : &pool,
          Priority::kUnsliced};
}

Task<> Work::InParallel(int count, const Part& part) {
  std::vector<Task<>> helpers;
  for (int index = 1; index < count; ++index) helpers.push_back(Help(index, part));
  absl::Status status = co_await part(0, *this);
  for (Task<>& helper : helpers) {
    const absl::Status helped = co_await helper;
    status.Update(helped);
  }
  co_return status;
}

Task<> Work::Help(int index, const Part& part) {
  Work helper(pool_);
  helper.root_ = root_;
  VITERBI_CO_RETURN_IF_ERROR(co_await Turn(helper, &pool_, Priority::kFresh));
  co_return co_await part(index, helper);
}

void Work::Stop(absl::Status reason) {
  if (stopped_) return;
  stop_reason_ = std::move(reason);
  stopped_ = true;
}

}  // namespace viterbi::scheduler
