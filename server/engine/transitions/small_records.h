#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>

#include "server/engine/numeric/aligned.h"
#include "server/engine/transitions/transitions.h"

namespace viterbi::engine {

// The kBackPointers records of a model of up to 8 states: an integer per step, with the predecessor
// of state j in bits 4j to 4j + 2. Bit 4j + 3 says that the predecessor was far (grid.h).
template <int kCapacity>
struct PackedRecords {
  static constexpr int kBits = 4;
  static constexpr uint64_t kFar = 8;
  static constexpr uint64_t kField = kFar - 1;
  using Type = std::conditional_t<kCapacity <= 2, uint8_t,
                                  std::conditional_t<kCapacity <= 4, uint16_t, uint32_t>>;
  static constexpr int kBytes = sizeof(Type);

  // As Transitions::Trace.
  static Traced Trace(const std::byte* bytes, int64_t steps, StateId last, StateId* path) {
    const auto* records = reinterpret_cast<const Type*>(bytes);
    // Carrying the shift rather than the state makes the dependent chain two instructions.
    uint64_t shift = last * kBits;
    uint64_t seen = 0;
    const auto step_back = [&](int64_t step) {
      path[step] = shift / kBits;
      shift = std::rotr(std::rotl(uint64_t{records[step]}, 2), shift);
      seen |= shift;
      shift &= kField * kBits;
    };
    for (; steps >= kGlance; steps -= kGlance) {
      if (AllHold(records + steps - kGlance, (kFar | kField) << shift, shift / kBits << shift)) {
        std::fill_n(path + steps - kGlance, kGlance, static_cast<StateId>(shift / kBits));
        continue;
      }
#pragma GCC unroll 16
      for (int i = 1; i <= kGlance; ++i) step_back(steps - i);
    }
    while (steps > 0) step_back(--steps);
    const auto before = static_cast<StateId>(shift / kBits);
    if ((seen & kFar * kBits) == 0) return {before};
    while ((records[steps] >> kBits * path[steps] & kFar) == 0) ++steps;
    return {before, steps - 1};
  }

  // As Transitions::StepBack.
  static int64_t StepBack(const std::byte* bytes, int64_t steps, std::span<StateId> states) {
    const auto* records = reinterpret_cast<const Type*>(bytes);
    uint64_t fields = 0, unmoved = 0;
    for (const StateId state : states) {
      fields |= kField << (kBits * state);
      unmoved |= static_cast<uint64_t>(state) << (kBits * state);
    }
    int64_t step = steps - 1;
    while (step >= kGlance && AllHold(records + step + 1 - kGlance, fields, unmoved))
      step -= kGlance;
    while (step > 0 && (records[step] & fields) == unmoved) --step;
    for (;; --step) {
      unsigned reached = 0;
      for (StateId& state : states) {
        state = (uint64_t{records[step]} >> (kBits * state)) & kField;
        reached |= 1U << state;
      }
      // After a while, the caller's next call looks again for steps to skip.
      if (step % 64 == 0 || std::popcount(reached) < std::ssize(states)) return steps - step;
    }
  }

 private:
  // Paths mostly stay put, so this many steps are first compared at once, as whole words.
  static constexpr int kGlance = 16;

  // Whether the `fields` of each of kGlance records hold `value`.
  static bool AllHold(const Type* records, uint64_t fields, uint64_t value) {
    constexpr uint64_t kInEachRecord = ~uint64_t{0} / static_cast<Type>(~uint64_t{0});
    uint64_t differences = 0;
#pragma GCC unroll 16
    for (size_t i = 0; i < kGlance; i += sizeof(uint64_t) / sizeof(Type)) {
      uint64_t word = 0;
      std::memcpy(&word, records + i, sizeof(word));
      differences |= word ^ (value * kInEachRecord);
    }
    return (differences & (fields * kInEachRecord)) == 0;
  }
};

// Those of a model of more states: a byte per state and step, in whole 64-bit words.
template <int kCapacity>
struct ByteRecords {
  static constexpr int kBits = 8;
  static constexpr StateId kFar = 128;
  using Type = uint64_t;
  static constexpr int kBytes = Padded(kCapacity);

  static Traced Trace(const std::byte* records, int64_t steps, StateId last, StateId* path) {
    std::optional<int64_t> far_step;
    for (int64_t step = steps - 1; step >= 0; --step) {
      // Two loops, so that the usual step is one load, with no mask to wait for.
      for (; step >= 0; --step) {
        path[step] = last;
        last = static_cast<StateId>(records[step * kBytes + last]);
        if (last >= kFar) break;
      }
      if (last < kFar) break;
      last -= kFar;
      far_step = step - 1;
    }
    return {last, far_step};
  }

  static int64_t StepBack(const std::byte* records, int64_t steps, std::span<StateId> states) {
    for (int64_t step = steps - 1;; --step) {
      uint64_t reached = 0;
      bool met = false;
      for (StateId& state : states) {
        state = static_cast<StateId>(records[step * kBytes + state]) & (kFar - 1);
        met |= reached >> state & 1;
        reached |= uint64_t{1} << state;
      }
      if (met || step % 256 == 0) return steps - step;
    }
  }
};

template <int kCapacity>
using SmallRecords =
    std::conditional_t<kCapacity <= 8, PackedRecords<kCapacity>, ByteRecords<kCapacity>>;

}  // namespace viterbi::engine
