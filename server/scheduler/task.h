#pragma once

#include <atomic>
#include <coroutine>
#include <exception>
#include <optional>
#include <utility>

#include "absl/status/status.h"
#include "common/status_macros.h"

namespace viterbi::scheduler {

// A coroutine's result. The coroutine starts when it is called and runs until it first waits, so
// several may be under way at once. Await each exactly once; the awaiter may then be on any thread.
// Destroying one that has not finished is a bug, and ends the process.
//
// Give each co_await a statement of its own: GCC 12 miscompiles some inside conditions.
template <typename T = absl::Status>
class [[nodiscard]] Task {
 public:
  struct promise_type {
    struct WakeAwaiter : std::suspend_always {
      void await_suspend(std::coroutine_handle<promise_type> self) const noexcept {
        promise_type& promise = self.promise();
        if (void* awaiter = promise.awaiter.exchange(&promise)) {
          std::coroutine_handle<>::from_address(awaiter).resume();
        }
      }
    };

    Task get_return_object() { return Task(*this); }
    std::suspend_never initial_suspend() const noexcept { return {}; }
    WakeAwaiter final_suspend() const noexcept { return {}; }
    void return_value(T result) { value.emplace(std::move(result)); }
    void unhandled_exception() const { std::terminate(); }

    std::optional<T> value;
    // Null, the coroutine that waits, or this promise once `value` is set.
    std::atomic<void*> awaiter = nullptr;
  };

  Task(Task&& other) noexcept : promise_(std::exchange(other.promise_, nullptr)) {}
  ~Task() {
    if (promise_ == nullptr) return;
    // Another thread may be running in the frame that this would free.
    if (!await_ready()) std::terminate();
    std::coroutine_handle<promise_type>::from_promise(*promise_).destroy();
  }

  bool await_ready() const { return promise_->awaiter.load() == promise_; }
  bool await_suspend(std::coroutine_handle<> awaiter) const {
    void* running = nullptr;
    return promise_->awaiter.compare_exchange_strong(running, awaiter.address());
  }
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): the coroutine has returned.
  T await_resume() const { return std::move(*promise_->value); }

 private:
  explicit Task(promise_type& promise) : promise_(&promise) {}

  promise_type* promise_;
};

// The return type of a coroutine that nobody awaits. It frees itself when it ends.
struct Detached {
  struct promise_type {
    Detached get_return_object() const { return {}; }
    std::suspend_never initial_suspend() const noexcept { return {}; }
    std::suspend_never final_suspend() const noexcept { return {}; }
    void return_void() const {}
    void unhandled_exception() const { std::terminate(); }
  };
};

}  // namespace viterbi::scheduler
