#include "client/cli/decode/progress.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <cstdio>
#include <mutex>
#include <string>
#include <utility>

namespace viterbi::cli {
namespace {

using std::chrono::milliseconds;

std::string Rounded(double number) {
  if (number < 1e4) return fmt::format("{:.0f}", number);
  if (number < 1e6) return fmt::format("{:.0f}k", number / 1e3);
  return number < 1e9 ? fmt::format("{:.1f}M", number / 1e6) : fmt::format("{:.2f}G", number / 1e9);
}

std::string Describe(const ProgressBar::Reading& reading, double seconds) {
  constexpr int kWidth = 30;
  std::string bar;
  if (reading.total_bytes > 0) {
    // The last bytes are read before they are decoded.
    const double done = std::min(0.99, static_cast<double>(reading.bytes) / reading.total_bytes);
    bar = fmt::format("[{:<{}}] {:2.0f}%  ", std::string(std::lround(done * kWidth), '#'), kWidth,
                      100 * done);
  }
  return fmt::format("{}{} steps, {}/s, {:.0f} s", bar, Rounded(reading.steps),
                     Rounded(reading.steps / seconds), seconds);
}

void Show(const std::stop_token& stop, const std::function<ProgressBar::Reading()>& read) {
  const auto start = std::chrono::steady_clock::now();
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any never;
  bool shown = false;
  while (!never.wait_for(lock, stop, milliseconds(shown ? 100 : 500),
                         [&] { return stop.stop_requested(); })) {
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    std::fprintf(stderr, "\r%s\x1b[K", Describe(read(), elapsed.count()).c_str());
    shown = true;
  }
  if (shown) std::fputs("\r\x1b[K", stderr);
}

}  // namespace

ProgressBar::ProgressBar(std::function<Reading()> read) : thread_(Show, std::move(read)) {}

}  // namespace viterbi::cli
