#pragma once

#include <chrono>
#include <cstdint>
#include <vector>

namespace viterbi::cli::load {

// Counts latencies in bounded memory. Quantiles are within 0.4%; the mean and maximum are exact.
class Histogram {
 public:
  struct Bin {
    double below_ms;
    int64_t count;
  };

  void Add(std::chrono::nanoseconds latency);
  void Merge(const Histogram& other);

  int64_t count() const { return count_; }
  // All of these are 0 while the histogram is empty.
  double QuantileMs(double fraction) const;
  double MeanMs() const;
  double MaxMs() const;

  // A bin for each doubling, from the first that is used to the last.
  std::vector<Bin> Bins() const;

 private:
  std::vector<int64_t> buckets_;
  int64_t count_ = 0;
  double sum_ns_ = 0;
  double max_ns_ = 0;
};

}  // namespace viterbi::cli::load
