#pragma once

#include <atomic>
#include <memory>

namespace viterbi::scheduler {

// Lets a limited number in at a time, and turns the rest away at once. Any number of threads may
// use it.
class Gate {
  struct Leave {
    void operator()(Gate* gate) const { --gate->inside_; }
  };

 public:
  // Holds a place until it is reset or destroyed.
  using Pass = std::unique_ptr<Gate, Leave>;

  explicit Gate(int limit) : limit_(limit) {}

  // Null if every place is taken.
  Pass TryEnter() {
    int inside = inside_;
    do {
      if (inside >= limit_) return nullptr;
    } while (!inside_.compare_exchange_weak(inside, inside + 1));
    return Pass(this);
  }

  int inside() const { return inside_; }
  int limit() const { return limit_; }

 private:
  const int limit_;
  std::atomic<int> inside_ = 0;
};

}  // namespace viterbi::scheduler
