#pragma once

#include <cstddef>
#include <filesystem>

// What this process really has, inside a container or out of one. Both versions of cgroups are
// read, and a limit on a parent group counts. `root` stands for "/" in tests.
namespace viterbi::scheduler {

// The CPUs that it may run on, or its CPU quota rounded up if that is fewer.
int AvailableCpus(const std::filesystem::path& root = "/");

// The machine's memory, or its memory limit if that is less.
size_t AvailableMemoryBytes(const std::filesystem::path& root = "/");

size_t ResidentBytes();

}  // namespace viterbi::scheduler
