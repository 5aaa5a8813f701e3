// Runs a fuzz target on its folder of seeds or, if it has none, on fixed random inputs.

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <random>
#include <vector>

#include "tests/fuzz/target.h"

int main(int argc, char** argv) {
  REQUIRE(argc == 2);
  if (std::filesystem::exists(argv[1])) {
    for (const auto& seed : std::filesystem::directory_iterator(argv[1])) {
      std::ifstream file(seed.path(), std::ios::binary);
      const std::vector<uint8_t> input(std::istreambuf_iterator<char>(file), {});
      LLVMFuzzerTestOneInput(input.data(), input.size());
    }
    return 0;
  }
  std::mt19937 random(1);
  for (int run = 0; run < 500; ++run) {
    std::vector<uint8_t> input(256);
    std::ranges::generate(input, std::ref(random));
    LLVMFuzzerTestOneInput(input.data(), input.size());
  }
}
