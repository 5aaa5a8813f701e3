#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

// Each *_fuzzer.cc defines this. libFuzzer calls it, or replay.cc in a build without libFuzzer.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

// Aborts unless a property holds, which makes libFuzzer save the input.
#define REQUIRE(property) \
  ((property) ? void() : viterbi::fuzz::Abort(__FILE__, __LINE__, #property))

namespace viterbi::fuzz {

[[noreturn]] inline void Abort(const char* file, int line, const char* property) {
  std::fprintf(stderr, "%s:%d: does not hold: %s\n", file, line, property);
  std::abort();
}

}  // namespace viterbi::fuzz
