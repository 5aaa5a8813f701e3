#include <gtest/gtest.h>

#include <atomic>
#include <deque>
#include <filesystem>
#include <fstream>
#include <latch>
#include <thread>
#include <vector>

#include "server/scheduler/gate.h"
#include "server/scheduler/machine.h"
#include "server/scheduler/memory_budget.h"
#include "server/scheduler/work.h"
#include "tests/scheduler/await.h"

namespace viterbi::scheduler {
namespace {

constexpr size_t kMiB = size_t{1} << 20;

Task<> RunForever(Work& work) {
  while (true) VITERBI_CO_RETURN_IF_ERROR(co_await work.NextSlice());
}

Task<std::thread::id> ThreadOfNextSlice(Work& work) {
  const absl::Status status = co_await work.NextSlice();
  EXPECT_TRUE(status.ok());
  co_return std::this_thread::get_id();
}

Task<> BlockUntil(std::latch& release, Work& work) {
  VITERBI_CO_RETURN_IF_ERROR(co_await work.Handle(kMiB));
  release.wait();
  co_return absl::OkStatus();
}

// Counts how many are inside a section at once.
struct Crowd {
  void Visit() {
    const int now = ++inside;
    for (int seen = most; now > seen && !most.compare_exchange_weak(seen, now);) {
    }
    std::this_thread::yield();
    --inside;
  }

  std::atomic<int> inside = 0;
  std::atomic<int> most = 0;
};

Task<> ChangeSeats(Crowd& sliced, Crowd& unsliced, Work& work) {
  for (int round = 0; round < 20; ++round) {
    VITERBI_CO_RETURN_IF_ERROR(co_await work.NextSlice());
    sliced.Visit();
    VITERBI_CO_RETURN_IF_ERROR(co_await work.Handle(kMiB));
    unsliced.Visit();
  }
  co_return absl::OkStatus();
}

TEST(Work, EndlessWorkSharesItsWorkerAndStopsWhenTold) {
  WorkerPool pool(1, 1);
  Work endless(pool);
  Work brief(pool);
  auto ended = FutureOf(RunForever(endless));
  EXPECT_NE(FutureOf(ThreadOfNextSlice(brief)).get(), std::this_thread::get_id());
  EXPECT_GT(brief.TakeQueueTime().count(), 0);

  endless.Stop(absl::CancelledError("first"));
  endless.Stop(absl::AbortedError("second"));
  EXPECT_EQ(ended.get(), absl::CancelledError("first"));
}

Task<> RunThenNote(int id, std::vector<int>& order, std::latch& all_queued, Work& work) {
  for (int slice = 0; slice < 6 - id; ++slice) {
    VITERBI_CO_RETURN_IF_ERROR(co_await work.NextSlice());
    all_queued.wait();
    std::this_thread::sleep_for(2 * WorkerPool::kSlice);
  }
  order.push_back(id);
  co_return absl::OkStatus();
}

TEST(Work, ShortJobsEndInTheOrderInWhichTheyCame) {
  WorkerPool pool(1, 0);
  std::vector<int> order;
  std::latch all_queued(1);
  std::deque<Work> works;
  std::vector<std::future<absl::Status>> results(3);
  for (int id = 0; id < 3; ++id) {
    results[id] = FutureOf(RunThenNote(id, order, all_queued, works.emplace_back(pool)));
  }
  all_queued.count_down();
  for (auto& result : results) EXPECT_TRUE(result.get().ok());
  EXPECT_EQ(order, (std::vector<int>{0, 1, 2}));
}

// Each slice is used up, so it queues again whenever others wait.
template <class Step>
Task<> WhileTrue(Step step, Work& work) {
  do {
    VITERBI_CO_RETURN_IF_ERROR(co_await work.NextSlice());
    std::this_thread::sleep_for(2 * WorkerPool::kSlice);
  } while (step());
  co_return absl::OkStatus();
}

TEST(Work, OldWorkTakesTurnsWithYoung) {
  WorkerPool pool(1, 0);
  Work first(pool);
  Work second(pool);
  Work young(pool);
  // The one worker alone touches these until all has ended.
  std::vector<int> old_slices(2);
  std::vector<int> old_slices_seen;
  std::latch aged(2);
  const auto old = [&](int id) {
    return [&, id] {
      const bool contended = old_slices[0] > 0 && old_slices[1] > 0;
      if ((contended || old_slices[id] == 0) && ++old_slices[id] == 50) aged.count_down();
      return old_slices_seen.size() < 20;
    };
  };
  auto first_ended = FutureOf(WhileTrue(old(0), first));
  auto second_ended = FutureOf(WhileTrue(old(1), second));
  aged.wait();
  const auto look = [&] {
    old_slices_seen.push_back(old_slices[0] + old_slices[1]);
    return old_slices_seen.size() < 20;
  };
  EXPECT_TRUE(FutureOf(WhileTrue(look, young)).get().ok());
  EXPECT_TRUE(first_ended.get().ok() && second_ended.get().ok());
  EXPECT_EQ(old_slices_seen[19] - old_slices_seen[9], 10);
}

Task<> HoldThenBlock(std::latch& go_on, std::latch& release, Work& work) {
  VITERBI_CO_RETURN_IF_ERROR(co_await work.NextSlice());
  go_on.wait();
  co_return co_await BlockUntil(release, work);
}

TEST(Work, WorkThatGoesOnToBlockHandsItsWorkerToTheNext) {
  WorkerPool pool(1, 1);
  std::latch go_on(1);
  std::latch release(1);
  Work first(pool);
  Work second(pool);
  auto blocked = FutureOf(HoldThenBlock(go_on, release, first));
  auto waiting = FutureOf(ThreadOfNextSlice(second));
  // The spare thread falls asleep, so that it has to be woken.
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  go_on.count_down();
  EXPECT_EQ(waiting.wait_for(std::chrono::seconds(30)), std::future_status::ready);
  release.count_down();
  waiting.wait();
  EXPECT_TRUE(blocked.get().ok());
}

TEST(Work, TinyWorkStaysOnItsThreadUntilItNeedsAWorker) {
  WorkerPool pool(1, 1);
  Work work(pool);
  work.Begin(Clock::time_point::max());
  EXPECT_EQ(FutureOf(ThreadOfNextSlice(work)).get(), std::this_thread::get_id());
  work.RequireWorker();
  EXPECT_NE(FutureOf(ThreadOfNextSlice(work)).get(), std::this_thread::get_id());
  work.Begin(Clock::now());
  EXPECT_NE(FutureOf(ThreadOfNextSlice(work)).get(), std::this_thread::get_id());
}

TEST(Work, BlockedWorkHoldsNoWorker) {
  WorkerPool pool(1, 1);
  std::latch release(1);
  Work first(pool);
  Work second(pool);
  Work sliced(pool);
  auto running = FutureOf(BlockUntil(release, first));
  auto queued = FutureOf(BlockUntil(release, second));
  EXPECT_NE(FutureOf(ThreadOfNextSlice(sliced)).get(), std::this_thread::get_id());
  release.count_down();
  EXPECT_TRUE(running.get().ok());
  EXPECT_TRUE(queued.get().ok());
}

TEST(Work, NoMoreRunAtOnceThanThereAreSeats) {
  WorkerPool pool(2, 3);
  Crowd sliced;
  Crowd unsliced;
  std::deque<Work> works;
  std::vector<std::future<absl::Status>> results(16);
  for (auto& result : results) {
    result = FutureOf(ChangeSeats(sliced, unsliced, works.emplace_back(pool)));
  }
  for (auto& result : results) EXPECT_TRUE(result.get().ok());
  EXPECT_LE(sliced.most, 2);
  EXPECT_LE(unsliced.most, 3);
}

Task<> Meet(std::latch& all_here, int index, Work& work) {
  VITERBI_CO_RETURN_IF_ERROR(co_await work.NextSlice());
  all_here.arrive_and_wait();
  co_return index == 0 ? absl::OkStatus() : absl::InternalError(std::to_string(index));
}

TEST(Work, PartsRunAtOnceAndTheFirstFailureIsReturned) {
  WorkerPool pool(3, 0);
  Work work(pool);
  std::latch all_here(3);
  const Work::Part part = [&](int index, Work& its) { return Meet(all_here, index, its); };
  EXPECT_EQ(FutureOf(work.InParallel(3, part)).get(), absl::InternalError("1"));
}

TEST(Work, StoppingItStopsEveryPart) {
  WorkerPool pool(2, 0);
  Work work(pool);
  const Work::Part part = [](int, Work& its) { return RunForever(its); };
  auto ended = FutureOf(work.InParallel(5, part));
  work.Stop(absl::CancelledError());
  EXPECT_EQ(ended.get(), absl::CancelledError());
}

Task<int> One() { co_return 1; }

Task<int> AddOnes(int count) {
  int sum = 0;
  for (int i = 0; i < count; ++i) {
    const int one = co_await One();
    sum += one;
  }
  co_return sum;
}

TEST(Task, AwaitingManyThatNeverWaitUsesNoStack) {
  EXPECT_EQ(FutureOf(AddOnes(300'000)).get(), 300'000);
}

TEST(MemoryBudget, LargeHoldersLeaveRoomForSmallOnes) {
  MemoryBudget budget(32 * kMiB);
  EXPECT_FALSE(budget.TryTake(31 * kMiB, 0));
  EXPECT_TRUE(budget.TryTake(30 * kMiB, 0));
  EXPECT_FALSE(budget.TryTake(1, 30 * kMiB));
  EXPECT_TRUE(budget.TryTake(kMiB, 0));
  EXPECT_TRUE(budget.TryTake(kMiB, 0));
  EXPECT_FALSE(budget.TryTake(1, 0));
  EXPECT_FALSE(budget.TryTake(SIZE_MAX, 1));
  EXPECT_EQ(budget.used(), 32 * kMiB);
}

TEST(MemoryBudget, ReclaimsWhatIsLackingButNotForAHopelessTaker) {
  MemoryBudget budget(1000);
  std::vector<size_t> asked;
  budget.set_reclaim([&](size_t bytes) {
    asked.push_back(bytes);
    budget.GiveBack(bytes);
    return true;
  });
  EXPECT_TRUE(budget.TryTake(900, 0));
  EXPECT_FALSE(budget.TryTake(1001, 0));
  EXPECT_TRUE(budget.TryTake(300, 0));
  EXPECT_EQ(asked, std::vector<size_t>{200});
}

TEST(MemoryBudget, ReclaimsAgainIfAnotherTakerWasQuicker) {
  MemoryBudget budget(1000);
  int reclaims = 0;
  budget.set_reclaim([&](size_t bytes) {
    budget.GiveBack(bytes);
    return ++reclaims > 1 || budget.TryTake(bytes, 0);
  });
  EXPECT_TRUE(budget.TryTake(1000, 0));
  EXPECT_TRUE(budget.TryTake(300, 0));
  EXPECT_EQ(reclaims, 2);
}

TEST(Gate, APassHoldsItsPlaceUntilItIsDropped) {
  Gate gate(1);
  Gate::Pass pass = gate.TryEnter();
  EXPECT_NE(pass, nullptr);
  EXPECT_EQ(gate.TryEnter(), nullptr);
  pass.reset();
  EXPECT_NE(gate.TryEnter(), nullptr);
  EXPECT_EQ(gate.inside(), 0);
}

class Machine : public testing::Test {
 protected:
  ~Machine() override { std::filesystem::remove_all(root_); }

  void Write(const std::string& path, const std::string& text) {
    std::filesystem::create_directories((root_ / path).parent_path());
    std::ofstream(root_ / path) << text << "\n";
  }

  const std::filesystem::path root_ = testing::TempDir() + "machine-" + std::to_string(getpid());
};

TEST_F(Machine, TheTightestUnifiedGroupCounts) {
  Write("proc/self/cgroup", "0::/pod/container");
  Write("sys/fs/cgroup/pod/memory.max", "1048576");
  Write("sys/fs/cgroup/pod/cpu.max", "max 100000");
  Write("sys/fs/cgroup/pod/container/memory.max", "max");
  Write("sys/fs/cgroup/pod/container/cpu.max", "50000 100000");
  EXPECT_EQ(AvailableMemoryBytes(root_), kMiB);
  EXPECT_EQ(AvailableCpus(root_), 1);
}

TEST_F(Machine, AnOldStyleGroupMountedAtTheTopCounts) {
  Write("proc/self/cgroup", "5:cpuset:/\n4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc");
  Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "2097152");
  Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "100000");
  Write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000");
  EXPECT_EQ(AvailableMemoryBytes(root_), 2 * kMiB);
  EXPECT_EQ(AvailableCpus(root_), 1);
}

TEST_F(Machine, UnlimitedGroupsChangeNothing) {
  const size_t bytes = AvailableMemoryBytes(root_);
  const int cpus = AvailableCpus(root_);
  Write("proc/self/cgroup", "4:memory:/\n3:cpu:/");
  Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712");
  Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1");
  Write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000");
  EXPECT_EQ(AvailableMemoryBytes(root_), bytes);
  EXPECT_EQ(AvailableCpus(root_), cpus);
  EXPECT_GT(bytes, ResidentBytes());
}

}  // namespace
}  // namespace viterbi::scheduler
