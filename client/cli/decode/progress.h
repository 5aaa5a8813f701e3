#pragma once

#include <cstdint>
#include <functional>
#include <thread>

namespace viterbi::cli {

// Shows a bar on stderr while it lives, once the work has proved to be long.
class ProgressBar {
 public:
  struct Reading {
    int64_t steps;
    int64_t bytes;
    // 0 if unknown.
    int64_t total_bytes;
  };

  // `read` is called on another thread.
  explicit ProgressBar(std::function<Reading()> read);

 private:
  std::jthread thread_;
};

}  // namespace viterbi::cli
