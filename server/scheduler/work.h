#pragma once

#include <atomic>
#include <coroutine>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>

#include "absl/status/status.h"
#include "server/scheduler/task.h"
#include "server/scheduler/worker_pool.h"

namespace viterbi::scheduler {

// One line of work on a pool: where it runs, whether it should stop, and how long it has queued.
// One coroutine uses it at a time.
//
//   while (!done) {
//     VITERBI_CO_RETURN_IF_ERROR(co_await work.NextSlice());
//     done = DoALittle();
//   }
class Work {
 public:
  // Awaiting it gives OK, or the reason given to Stop.
  class [[nodiscard]] Turn {
   public:
    bool await_ready() const { return pool_ == nullptr; }
    void await_suspend(std::coroutine_handle<> coroutine);
    absl::Status await_resume();

   private:
    friend class Work;
    Turn(Work& work, WorkerPool* pool, WorkerPool::Priority priority)
        : work_(work), pool_(pool), priority_(priority) {}

    Work& work_;
    // Null if there is no need to queue.
    WorkerPool* pool_;
    WorkerPool::Priority priority_;
    Clock::time_point queued_at_;
  };

  using Part = std::function<Task<>(int index, Work& work)>;

  // Handling more bytes than this in one piece takes longer than a few slices.
  static constexpr size_t kSliceBytes = size_t{128} << 10;

  explicit Work(WorkerPool& pool) : pool_(pool) {}

  // Starts a new request, whose first turn comes ahead of long work. Until `in_place_until` it may
  // stay on the calling thread, which spares a tiny request two thread switches.
  void Begin(Clock::time_point in_place_until = {}) {
    turns_ = 0;
    in_place_until_ = in_place_until;
  }
  // Makes the next turn one on the pool.
  void RequireWorker() { in_place_until_ = {}; }

  // Await before each short piece of work. It costs a clock reading unless others are waiting.
  Turn NextSlice();
  // Await before handling `bytes` in one piece that cannot be cut up.
  Turn Handle(size_t bytes) { return bytes > kSliceBytes ? BlockOn(pool_) : NextSlice(); }
  // Await before a call that may take long or block, to make it on an unsliced seat of `pool`.
  Turn BlockOn(WorkerPool& pool);

  // Runs `part` for each index below `count` at once, the first as this work and the others as new
  // work that stops with it. Waits for all, and returns the first one's failure in index order.
  Task<> InParallel(int count, const Part& part);

  // Fails every later turn with `reason`. Any thread may call it, but not two at once; only the
  // first call counts.
  void Stop(absl::Status reason);
  absl::Status status() const { return root_->stopped_ ? root_->stop_reason_ : absl::OkStatus(); }
  // The same, for the coroutine as it wakes. Stopped work goes on to free its memory, which can
  // take longer than a slice, so it moves to an unsliced seat if one is free.
  absl::Status CheckStopped();

  // The time spent waiting for seats since the last call.
  Clock::duration TakeQueueTime() { return std::exchange(queue_time_, {}); }
  WorkerPool& pool() const { return pool_; }

 private:
  Task<> Help(int index, const Part& part);

  WorkerPool& pool_;
  // Whose Stop counts.
  const Work* root_ = this;
  std::atomic<bool> stopped_ = false;
  // Written once, before `stopped_`.
  absl::Status stop_reason_;
  // The times that it has queued for a worker since Begin.
  int64_t turns_ = 0;
  Clock::time_point in_place_until_;
  Clock::duration queue_time_ = {};
};

// Calls `stepper.Advance()`, which returns absl::StatusOr<bool>, in slices until it is true.
template <typename Stepper>
Task<> RunInSlices(Stepper& stepper, Work& work) {
  while (true) {
    VITERBI_CO_RETURN_IF_ERROR(co_await work.NextSlice());
    const auto done = stepper.Advance();
    if (!done.ok() || *done) co_return done.status();
  }
}

}  // namespace viterbi::scheduler
