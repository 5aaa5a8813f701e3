#include "client/cli/load/histogram.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace viterbi::cli::load {
namespace {

// Bucket i starts at 2^(i / kBucketsPerDoubling) ns.
constexpr size_t kBucketsPerDoubling = 128;
constexpr double kNsPerMs = 1e6;

double EdgeMs(double bucket) { return std::exp2(bucket / kBucketsPerDoubling) / kNsPerMs; }

}  // namespace

void Histogram::Add(std::chrono::nanoseconds latency) {
  const double ns = std::max<double>(latency.count(), 1);
  const auto bucket = static_cast<size_t>(std::log2(ns) * kBucketsPerDoubling);
  if (bucket >= buckets_.size()) {
    buckets_.resize((bucket / kBucketsPerDoubling + 1) * kBucketsPerDoubling);
  }
  ++buckets_[bucket];
  ++count_;
  sum_ns_ += ns;
  max_ns_ = std::max(max_ns_, ns);
}

void Histogram::Merge(const Histogram& other) {
  buckets_.resize(std::max(buckets_.size(), other.buckets_.size()));
  for (size_t i = 0; i < other.buckets_.size(); ++i) buckets_[i] += other.buckets_[i];
  count_ += other.count_;
  sum_ns_ += other.sum_ns_;
  max_ns_ = std::max(max_ns_, other.max_ns_);
}

double Histogram::QuantileMs(double fraction) const {
  auto remaining = std::max<int64_t>(std::ceil(fraction * count_), 1);
  for (size_t i = 0; i < buckets_.size(); ++i) {
    remaining -= buckets_[i];
    if (remaining <= 0) return std::min(EdgeMs(i + 0.5), MaxMs());
  }
  return MaxMs();
}

double Histogram::MeanMs() const { return count_ == 0 ? 0 : sum_ns_ / count_ / kNsPerMs; }

double Histogram::MaxMs() const { return max_ns_ / kNsPerMs; }

std::vector<Histogram::Bin> Histogram::Bins() const {
  std::vector<Bin> bins;
  for (size_t end = kBucketsPerDoubling; end <= buckets_.size(); end += kBucketsPerDoubling) {
    const auto last = buckets_.begin() + end;
    const int64_t count = std::accumulate(last - kBucketsPerDoubling, last, int64_t{0});
    if (count > 0 || !bins.empty()) bins.push_back({EdgeMs(end), count});
  }
  return bins;
}

}  // namespace viterbi::cli::load
