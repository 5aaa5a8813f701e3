#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <coroutine>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

namespace viterbi::scheduler {

using Clock = std::chrono::steady_clock;

// Threads that run coroutines, which reach them through Work (work.h).
//
// A running coroutine holds a seat of one of two kinds. Sliced work gives its seat up every kSlice
// if others wait, so the wait for one is short. Unsliced work (one long library call, or I/O) has
// seats of its own, and so never delays sliced work. There is a thread for every seat, and a
// coroutine changes seats without changing threads whenever the other kind has room.
//
// A coroutine waits in one place at a time, so whoever admits them bounds the queues.
class WorkerPool {
 public:
  static constexpr auto kSlice = std::chrono::microseconds(200);

  enum class Priority {
    // Sliced work that has had no turn yet. It gets half of the time, however much long work waits.
    kFresh,
    // Work in its first 8 ms, served first come, first served. Most calls end within that time,
    // and round robin would keep them all in memory for longer. It alternates with kOld.
    kYoung,
    // The rest, served round robin.
    kOld,
    kUnsliced,
  };

  WorkerPool(int workers, int unsliced_seats);
  // Runs whatever is queued first.
  ~WorkerPool();

  // True if the calling thread is this pool's and may go on at `priority` without queueing.
  bool TryStay(Priority priority);
  // With `keep_place`, goes to the front of its queue.
  void Enqueue(Priority priority, std::coroutine_handle<> coroutine, bool keep_place);

  // The sliced seats: all of them, those taken, and those that nobody has or waits for.
  int workers() const { return sliced_.count; }
  int busy_workers() const { return sliced_.taken; }
  int idle_workers() const;

 private:
  struct Seats {
    const int count;
    // Changed under `mutex_`, and read without it.
    std::atomic<int> taken = 0;
    std::atomic<int> waiting = 0;

    bool CanStartOne() const { return waiting > 0 && taken < count; }
  };
  using Queue = std::deque<std::coroutine_handle<>>;

  Seats& SeatsOf(Priority priority) {
    return priority == Priority::kUnsliced ? unsliced_ : sliced_;
  }
  Queue& QueueOf(Priority priority) { return queues_[static_cast<int>(priority)]; }
  bool CanStartOne() const { return sliced_.CanStartOne() || unsliced_.CanStartOne(); }
  Priority NextPriority(bool fresh_first);
  void RunThread();

  // Guards the queues, the flags and changes to the seats.
  std::mutex mutex_;
  std::condition_variable startable_;
  Queue queues_[4];
  Seats sliced_;
  Seats unsliced_;
  bool young_next_ = true;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace viterbi::scheduler
