#include "server/scheduler/worker_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>

namespace viterbi::scheduler {
namespace {

// What the calling thread holds.
struct Seat {
  const WorkerPool* pool = nullptr;
  WorkerPool::Priority priority = WorkerPool::Priority::kFresh;
  Clock::time_point slice_end;
};
thread_local Seat seat;

// A network thread that wakes while workers hold every CPU may wait milliseconds for the kernel's
// next tick, so a worker yields after each slice. But each yield to a busy process, such as a
// compiler, loses the worker milliseconds. So slow yields are rationed to a third of the time.
void OfferCpu() {
  constexpr auto kLongAbsence = std::chrono::milliseconds(1);
  constexpr auto kBurst = std::chrono::milliseconds(200);
  thread_local Clock::time_point paid_until;
  const Clock::time_point start = Clock::now();
  if (start < paid_until) return;
  sched_yield();
  const Clock::duration absence = Clock::now() - start;
  if (absence > kLongAbsence) paid_until = std::max(paid_until, start - kBurst) + 3 * absence;
}

}  // namespace

WorkerPool::WorkerPool(int workers, int unsliced_seats)
    : sliced_{workers}, unsliced_{unsliced_seats} {
  threads_.reserve(workers + unsliced_seats);
  for (int i = 0; i < workers + unsliced_seats; ++i) threads_.emplace_back([this] { RunThread(); });
}

WorkerPool::~WorkerPool() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  startable_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

int WorkerPool::idle_workers() const {
  return std::max(0, sliced_.count - sliced_.taken - sliced_.waiting);
}

bool WorkerPool::TryStay(Priority priority) {
  if (seat.pool != this) return false;
  Seats& held = SeatsOf(seat.priority);
  Seats& wanted = SeatsOf(priority);
  if (&held == &wanted) {
    if (Clock::now() < seat.slice_end) return true;
    OfferCpu();
    if (wanted.waiting > 0) return false;
  } else {
    const std::lock_guard lock(mutex_);
    if (wanted.waiting > 0 || wanted.taken == wanted.count) return false;
    ++wanted.taken;
    --held.taken;
    seat.priority = priority;
    if (held.CanStartOne()) startable_.notify_one();
  }
  seat.slice_end = Clock::now() + kSlice;
  return true;
}

void WorkerPool::Enqueue(Priority priority, std::coroutine_handle<> coroutine, bool keep_place) {
  std::unique_lock lock(mutex_);
  Queue& queue = QueueOf(priority);
  queue.insert(keep_place ? queue.begin() : queue.end(), coroutine);
  ++SeatsOf(priority).waiting;
  const bool wake = SeatsOf(priority).CanStartOne();
  lock.unlock();
  if (wake) startable_.notify_one();
}

WorkerPool::Priority WorkerPool::NextPriority(bool fresh_first) {
  if (!sliced_.CanStartOne()) return Priority::kUnsliced;
  const bool young = !QueueOf(Priority::kYoung).empty();
  const bool old = !QueueOf(Priority::kOld).empty();
  if (!QueueOf(Priority::kFresh).empty() && (fresh_first || !(young || old)))
    return Priority::kFresh;
  const bool take_young = young && (young_next_ || !old);
  young_next_ = !take_young;
  return take_young ? Priority::kYoung : Priority::kOld;
}

void WorkerPool::RunThread() {
  pthread_setname_np(pthread_self(), "viterbi-worker");
  Clock::time_point fresh_first_until;
  std::unique_lock lock(mutex_);
  while (true) {
    startable_.wait(lock, [this] { return CanStartOne() || stopping_; });
    if (!CanStartOne()) return;
    const Clock::time_point now = Clock::now();
    const Priority priority = NextPriority(now < fresh_first_until);
    const std::coroutine_handle<> coroutine = QueueOf(priority).front();
    QueueOf(priority).pop_front();
    --SeatsOf(priority).waiting;
    ++SeatsOf(priority).taken;
    if (CanStartOne()) startable_.notify_one();
    lock.unlock();

    seat = {this, priority, now + kSlice};
    coroutine.resume();
    if (priority == Priority::kYoung || priority == Priority::kOld)
      fresh_first_until = Clock::now() + kSlice;

    lock.lock();
    --SeatsOf(seat.priority).taken;
  }
}

}  // namespace viterbi::scheduler
