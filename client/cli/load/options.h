#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "client/cli/input/options.h"

namespace viterbi::cli::load {

using Clock = std::chrono::steady_clock;

enum class Rpc { kDecode, kBatch, kStream };

// The arguments of `viterbi load`. flags.h explains each.
struct LoadOptions {
  std::string model;
  std::string file;
  InputOptions input;

  Rpc rpc = Rpc::kDecode;
  std::optional<int64_t> steps;
  uint64_t seed = 1;
  int batch_size = 32;
  int64_t chunk_steps = 10;

  std::optional<int> concurrency;
  std::optional<double> rate;
  Clock::duration duration = std::chrono::seconds(10);
  std::optional<Clock::duration> warmup;
  int connections = 1;
  std::optional<int> threads;
  bool sweep = false;

  bool json = false;
  std::string plot_file;
  bool check = true;
  std::optional<Clock::duration> max_p99;
  std::optional<double> max_error_rate;
};

}  // namespace viterbi::cli::load
