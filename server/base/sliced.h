#pragma once

#include <algorithm>
#include <coroutine>
#include <cstdint>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace viterbi {

struct Pause {
  bool wanted;

  bool await_ready() const { return !wanted; }
  void await_suspend(std::coroutine_handle<>) const {}
  void await_resume() const {}
};

// Ends a time slice once enough work is reported. Work is estimated, which spares reading a clock.
class Pace {
 public:
  static constexpr double kSliceNanos = 100e3;
  // Below this, moving work to another thread costs as much as doing it.
  static constexpr double kTinyNanos = 50e3;

  explicit Pace(double slice_nanos = kSliceNanos) : slice_nanos_(slice_nanos) {}

  // How many items fit in a slice: at least one.
  static int64_t PerSlice(double nanos_each) {
    return std::max<int64_t>(1, static_cast<int64_t>(kSliceNanos / nanos_each));
  }

  [[nodiscard]] Pause Spend(double nanos) {
    spent_nanos_ += nanos;
    if (spent_nanos_ < slice_nanos_) return {false};
    spent_nanos_ = 0;
    return {true};
  }

 private:
  double slice_nanos_;
  double spent_nanos_ = 0;
};

// Long work, written as straight-line code and run a slice at a time. Inside a Sliced:
//
//   co_await pace.Spend(nanos);   // May end the slice.
//   co_await OtherWork();         // Runs it to its end. Its failure ends this task too.
//   co_await status;              // A failure ends this task.
//
// A Sliced does nothing until resumed, and destroying it abandons the work.
class [[nodiscard]] Sliced {
 public:
  struct promise_type {
    Sliced get_return_object() { return Sliced(Handle::from_promise(*this)); }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { throw; }

    Pause await_transform(Pause pause) { return pause; }
    Pause await_transform(const absl::Status& outcome) {
      if (outcome.ok()) return {false};
      status = outcome;
      return {true};
    }
    Pause await_transform(Sliced&& task) {
      if (task.Resume()) return await_transform(task.status());
      paused_child = &task;
      return {true};
    }

    absl::Status status;
    Sliced* paused_child = nullptr;
  };

  Sliced() = default;
  Sliced(Sliced&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  Sliced& operator=(Sliced&& other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Sliced() {
    if (handle_) handle_.destroy();
  }

  // Runs a slice. True once the task has finished or failed.
  bool Resume() {
    if (ended()) return true;
    promise_type& promise = handle_.promise();
    if (promise.paused_child) {
      if (!promise.paused_child->Resume()) return false;
      promise.status = std::exchange(promise.paused_child, nullptr)->status();
      if (ended()) return true;
    }
    handle_.resume();
    return ended();
  }

  // The same, with a failure in place of true.
  absl::StatusOr<bool> Advance() {
    const bool has_ended = Resume();
    if (!status().ok()) return status();
    return has_ended;
  }

  const absl::Status& status() const { return handle_.promise().status; }

 private:
  using Handle = std::coroutine_handle<promise_type>;

  explicit Sliced(Handle handle) : handle_(handle) {}
  bool ended() const { return handle_.done() || !status().ok(); }

  Handle handle_;
};

// Calls work(first, count) on consecutive pieces of [0, total), a slice's worth each.
template <class Work>
Sliced InSlices(Pace& pace, int64_t total, double nanos_each, Work work) {
  const int64_t piece = Pace::PerSlice(nanos_each);
  for (int64_t first = 0; first < total; first += piece) {
    const int64_t count = std::min(piece, total - first);
    work(first, count);
    co_await pace.Spend(count * nanos_each);
  }
}

}  // namespace viterbi
