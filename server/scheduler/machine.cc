#include "server/scheduler/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <string>
#include <vector>

namespace viterbi::scheduler {
namespace {

namespace fs = std::filesystem;

// The folders of this process's group and of its ancestors. A container often mounts its own group
// at the top, so some of them may not exist.
std::vector<fs::path> GroupFolders(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream groups(root / "proc/self/cgroup");
  std::string id, controllers, group;
  while (std::getline(groups, id, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, group)) {
    const bool unified = controllers.empty();
    if (!unified && ("," + controllers + ",").find("," + controller + ",") == std::string::npos) {
      continue;
    }
    folders.push_back(root / "sys/fs/cgroup" / (unified ? "" : controller));
    for (const fs::path& name : fs::path(group).relative_path()) {
      folders.push_back(folders.back() / name);
    }
  }
  return folders;
}

// The file's number at `index`, or 0 if it has none there, as when it says "max".
double NumberIn(const fs::path& path, int index = 0) {
  std::ifstream file(path);
  double number = 0;
  for (int i = 0; i <= index; ++i) file >> number;
  return file ? number : 0;
}

// A limit that is not positive is no limit.
double Within(double value, double limit) { return limit > 0 ? std::min(value, limit) : value; }

}  // namespace

int AvailableCpus(const fs::path& root) {
  cpu_set_t allowed;
  double cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                    ? CPU_COUNT(&allowed)
                    : static_cast<double>(sysconf(_SC_NPROCESSORS_ONLN));
  for (const fs::path& folder : GroupFolders(root, "cpu")) {
    cpus = Within(cpus, NumberIn(folder / "cpu.max") / NumberIn(folder / "cpu.max", 1));
    cpus = Within(cpus,
                  NumberIn(folder / "cpu.cfs_quota_us") / NumberIn(folder / "cpu.cfs_period_us"));
  }
  return static_cast<int>(std::ceil(cpus));
}

size_t AvailableMemoryBytes(const fs::path& root) {
  auto bytes = static_cast<double>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  for (const fs::path& folder : GroupFolders(root, "memory")) {
    bytes = Within(bytes, NumberIn(folder / "memory.max"));
    bytes = Within(bytes, NumberIn(folder / "memory.limit_in_bytes"));
  }
  return static_cast<size_t>(bytes);
}

size_t ResidentBytes() {
  return static_cast<size_t>(NumberIn("/proc/self/statm", 1)) * sysconf(_SC_PAGESIZE);
}

}  // namespace viterbi::scheduler
