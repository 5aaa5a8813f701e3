#pragma once

#include <future>
#include <utility>

#include "server/scheduler/task.h"

namespace viterbi::scheduler {

template <typename T>
Detached Fulfil(Task<T> task, std::promise<T> promise) {
  T result = co_await task;
  promise.set_value(std::move(result));
}

// Lets a test, which is no coroutine, wait for one.
template <typename T>
std::future<T> FutureOf(Task<T> task) {
  std::promise<T> promise;
  std::future<T> future = promise.get_future();
  Fulfil(std::move(task), std::move(promise));
  return future;
}

}  // namespace viterbi::scheduler
