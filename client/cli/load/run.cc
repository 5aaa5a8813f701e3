#include "client/cli/load/run.h"

#include <sys/prctl.h>

#include <algorithm>
#include <cmath>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <random>
#include <thread>
#include <utility>

#include "client/cli/load/caller.h"
#include "client/cpp/connection.h"
#include "common/status_macros.h"

namespace viterbi::cli::load {
namespace {

using namespace std::chrono_literals;
using Seconds = std::chrono::duration<double>;

// How long requests may stay in flight after the end, unless --timeout says.
constexpr std::chrono::milliseconds kDefaultGrace = 30s;
// Leaving streams a few at a time keeps the end of a test from being an overload of its own.
constexpr size_t kLeavingAtOnce = 32;

// A share of the callers, with a thread that takes their replies. In an open loop a second thread
// sends, because gRPC's own timers are only good to a millisecond.
class Lane {
 public:
  struct Result {
    Measurement measurement;
    Clock::time_point last_warmup_reply;
    Clock::time_point last_reply;
  };

  Lane(Clock::time_point start, Clock::time_point warm, std::optional<double> rate, uint64_t seed)
      : warm_(warm), rate_(rate), random_(seed), result_{{}, start, start} {}
  ~Lane() { client::Drain(queue_); }

  void AddCaller(const std::shared_ptr<const Workload>& workload, size_t index,
                 const client::Connection& connection) {
    callers_.push_back(Caller::Make(workload, index, connection, queue_));
    idle_.push_back(callers_.back().get());
  }

  void Start() {
    if (rate_) {
      sender_ = std::thread(&Lane::SendOnSchedule, this);
    } else {
      for (Caller* caller : std::exchange(idle_, {})) SendNow(*caller);
    }
    receiver_ = std::thread(&Lane::Receive, this);
  }

  // Sends no more, and gives up on what is still in flight after `grace`.
  void Stop(std::chrono::milliseconds grace) {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    changed_.notify_all();
    if (sender_.joinable()) sender_.join();
    const std::lock_guard lock(mutex_);
    give_up_time_ = Clock::now() + grace;
  }

  void Join() { receiver_.join(); }

  Result result() const {
    const std::lock_guard lock(mutex_);
    return result_;
  }

 private:
  static void SendNow(Caller& caller) {
    caller.due = Clock::now();
    caller.Send();
  }

  // Arrivals are drawn only as callers come free, so a backlog takes no memory.
  void SendOnSchedule() {
    prctl(PR_SET_TIMERSLACK, 1);
    const double rate = rate_.value_or(1);
    std::exponential_distribution gap(rate);
    Clock::time_point due = Clock::now();
    std::unique_lock lock(mutex_);
    while (true) {
      due += std::chrono::duration_cast<Clock::duration>(Seconds(gap(random_)));
      if (due > Clock::now()) changed_.wait_until(lock, due, [&] { return stopping_; });
      wants_caller_ = true;
      changed_.wait(lock, [&] { return stopping_ || !idle_.empty(); });
      wants_caller_ = false;
      if (stopping_) break;
      Caller& caller = *idle_.front();
      idle_.pop_front();
      lock.unlock();
      caller.due = due;
      caller.Send();
      lock.lock();
    }
    const double seconds_behind = std::max(Seconds(Clock::now() - due).count(), 0.0);
    result_.measurement.unsent = std::floor(seconds_behind * rate);
  }

  void Receive() {
    while (!WindDown()) {
      void* tag = nullptr;
      bool ok = false;
      if (queue_.AsyncNext(&tag, &ok, client::DeadlineAfter(20ms)) !=
          grpc::CompletionQueue::GOT_EVENT) {
        continue;
      }
      Caller& caller = *static_cast<Caller*>(tag);
      const std::optional<Caller::Outcome> outcome = caller.Continue(ok);
      if (outcome && Record(caller, *outcome)) SendNow(caller);
    }
  }

  // Once the sender has stopped, closes the open streams. True when nothing is left in flight.
  bool WindDown() {
    const std::lock_guard lock(mutex_);
    if (!give_up_time_) return false;
    if (!gave_up_ && Clock::now() >= *give_up_time_) {
      gave_up_ = true;
      for (const auto& caller : callers_) caller->Cancel();
    }
    while (!idle_.empty() && callers_.size() - retired_ - idle_.size() < kLeavingAtOnce) {
      idle_.front()->due = Clock::now();
      if (!idle_.front()->Leave()) ++retired_;
      idle_.pop_front();
    }
    return retired_ == callers_.size();
  }

  // True if the caller should send again at once; otherwise it becomes idle.
  bool Record(Caller& caller, const Caller::Outcome& outcome) {
    const Clock::time_point now = Clock::now();
    const std::lock_guard lock(mutex_);
    Measurement& seen = result_.measurement;
    const bool wrong = absl::IsDataLoss(outcome.status);
    seen.wrong_answers += wrong;
    if (now < warm_ && !wrong) {
      seen.warmup_errors += !outcome.status.ok();
      result_.last_warmup_reply = now;
    } else if (gave_up_ && outcome.steps == 0) {
      // An idle stream that was cancelled along with the stuck ones.
    } else if (!outcome.status.ok()) {
      const absl::Status status =
          gave_up_ && absl::IsCancelled(outcome.status)
              ? absl::DeadlineExceededError("still unanswered after the test's end; see --timeout")
              : outcome.status;
      Measurement::Failures& failures = seen.failures[status.code()];
      if (failures.count++ == 0)
        failures.first_message = static_cast<std::string>(status.message());
      seen.error_latency.Add(now - caller.due);
    } else if (outcome.steps > 0) {
      seen.latency.Add(now - caller.due);
      seen.steps += outcome.steps;
      result_.last_reply = now;
    }
    if (!rate_ && !stopping_) return true;
    idle_.push_back(&caller);
    if (wants_caller_) changed_.notify_all();
    return false;
  }

  const Clock::time_point warm_;
  const std::optional<double> rate_;
  std::mt19937_64 random_;
  grpc::CompletionQueue queue_;
  std::vector<std::unique_ptr<Caller>> callers_;
  std::thread sender_;
  std::thread receiver_;

  // Guards everything below.
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  // Longest idle first, so that live streams take turns.
  std::deque<Caller*> idle_;
  bool wants_caller_ = false;
  bool stopping_ = false;
  std::optional<Clock::time_point> give_up_time_;
  bool gave_up_ = false;
  size_t retired_ = 0;
  Result result_;
};

// The time counted runs from the warm-up's last reply, so that the request then in flight is paid
// for in full, to the last reply or to `end`.
Measurement Combine(const std::deque<Lane>& lanes, const Level& level, Clock::time_point end) {
  Measurement total;
  total.level = level;
  Clock::time_point begin;
  for (const Lane& lane : lanes) {
    const Lane::Result result = lane.result();
    total.Merge(result.measurement);
    begin = std::max(begin, result.last_warmup_reply);
    end = std::max(end, result.last_reply);
  }
  total.seconds = std::max(Seconds(end - begin).count(), 0.0);
  return total;
}

}  // namespace

absl::StatusOr<Connections> OpenConnections(const std::vector<client::ClientOptions>& servers,
                                            int count) {
  Connections connections;
  for (int i = 0; i < count; ++i) {
    for (const client::ClientOptions& server : servers) {
      VITERBI_ASSIGN_OR_RETURN(connections.emplace_back(), client::Connection::Open(server));
    }
  }
  return connections;
}

Measurement Run(const Connections& connections, const std::shared_ptr<const Workload>& workload,
                const LoadOptions& options, const Level& level, const Observer& observer) {
  // By default half of the machine is left to a server that may share it.
  const int threads = std::min(
      level.concurrency,
      options.threads.value_or(std::clamp<int>(std::thread::hardware_concurrency() / 2, 1, 4)));
  const Clock::time_point start = Clock::now();
  const Clock::time_point warm =
      start + options.warmup.value_or(std::min<Clock::duration>(options.duration / 5, 2s));
  const Clock::time_point end = warm + options.duration;

  std::deque<Lane> lanes;
  for (int i = 0; i < threads; ++i) {
    lanes.emplace_back(start, warm,
                       level.rate ? std::optional(*level.rate / threads) : std::nullopt,
                       options.seed + i);
  }
  for (int i = 0; i < level.concurrency; ++i) {
    lanes[i % threads].AddCaller(workload, i, *connections[i % connections.size()]);
  }
  for (Lane& lane : lanes) lane.Start();

  bool wanted = true;
  while (wanted && Clock::now() < end) {
    std::this_thread::sleep_until(std::min(Clock::now() + 250ms, end));
    wanted = observer(Combine(lanes, level, Clock::now()));
  }
  const Clock::time_point stopped = Clock::now();
  for (Lane& lane : lanes) lane.Stop(connections[0]->options().timeout.value_or(kDefaultGrace));
  for (Lane& lane : lanes) lane.Join();
  return Combine(lanes, level, stopped);
}

}  // namespace viterbi::cli::load
