// The recurrence with a sequence in each vector lane. Compiled once per Highway target.
#if defined(VITERBI_ENGINE_LANES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef VITERBI_ENGINE_LANES_INL_H_
#undef VITERBI_ENGINE_LANES_INL_H_
#else
#define VITERBI_ENGINE_LANES_INL_H_
#endif

#include "server/engine/numeric/simd-inl.h"
#include "server/engine/transitions/small_records.h"

HWY_BEFORE_NAMESPACE();
namespace viterbi::engine::HWY_NAMESPACE {

// Scores are held around this level. From 2^15 to 2^16 a double has five bits below the grid, so a
// weight can carry its source there as a tag, and a plain maximum finds the predecessor as well.
inline constexpr double kLevel = 0x1.8p15;
inline constexpr double kLargestTaggedWeight = 0x1p15;
inline constexpr int kTagMask = 31;

// A lower source gets a higher tag, and so wins a tie.
inline double Tagged(double log_weight, StateId source) {
  return log_weight + (kTagMask - source) * 0x1p-37;
}

// One row of up to kCapacity states in each lane of D. Operands keep the lanes side by side, with
// `stride` entries to a state.
template <int kCapacity, class D>
class Lanes {
 public:
  using Scores = hn::Vec<D>;
  using Bits = hn::Vec<hn::RebindToUnsigned<D>>;

  // `tagged_weights` is [target][kCapacity].
  HWY_INLINE Lanes(int states, const double* tagged_weights, const double* rows, int stride)
      : states_(states),
        weights_(tagged_weights),
        stride_(stride),
        total_(hn::Zero(kD)),
        travel_(total_),
        strays_(hn::Zero(kD)) {
#pragma GCC unroll 32
    for (int k = 0; k < kCapacity; ++k) {
      row_[k] = Has(k) ? hn::LoadU(kD, rows + k * stride) + Set(kLevel) : Set(kImpossible);
    }
  }

  // For up to 8 states. Returns the step's record.
  HWY_INLINE Bits Step(const double* HWY_RESTRICT scores) {
    Bits record = hn::Zero(kBits);
    Scores next[kCapacity];
#pragma GCC unroll 8
    for (int target = kCapacity - 1; target >= 0; --target) {
      next[target] = Has(target) ? Enter(target, scores, record) : Set(kImpossible);
    }
#pragma GCC unroll 8
    for (int k = 0; k < kCapacity; ++k) row_[k] = next[k];
    return record;
  }

  // For more. Writes the words of the step's record.
  HWY_INLINE void Step(const double* HWY_RESTRICT scores, uint64_t* HWY_RESTRICT words) {
    Bits record = hn::Zero(kBits);
    Scores next[kCapacity];
    for (size_t target = kCapacity; target-- > 0;) {
      next[target] = Has(target) ? Enter(target, scores, record) : Set(kImpossible);
      hn::StoreU(record, kBits, words + target / sizeof(uint64_t) * stride_);
    }
#pragma GCC unroll 32
    for (int k = 0; k < kCapacity; ++k) row_[k] = next[k];
  }

  // Brings the leader back to kLevel. Sums are exact, so every few steps is as good as every step.
  HWY_INLINE void Level() {
    Scores leader = row_[0];
#pragma GCC unroll 32
    for (int k = 1; k < kCapacity; ++k) leader = hn::Max(leader, row_[k]);
    strays_ = hn::Or(strays_, hn::Xor(leader, Set(kLevel)));
    const Scores gain = leader - Set(kLevel);
    total_ = total_ + gain;
    travel_ = travel_ + hn::Abs(gain);
#pragma GCC unroll 32
    for (int k = 0; k < kCapacity; ++k) row_[k] = row_[k] - gain;
  }

  // The best state of each row; of equals, the lowest.
  HWY_INLINE Scores Leader() const {
    Scores best = row_[0], leader = Set(0);
#pragma GCC unroll 32
    for (int k = 1; k < kCapacity; ++k) {
      leader = hn::IfThenElse(row_[k] > best, Set(k), leader);
      best = hn::Max(best, row_[k]);
    }
    return leader;
  }

  // Writes the rows, whose largest entry is 0 straight after Level.
  HWY_INLINE void StoreRows(double* rows, int stride) const {
#pragma GCC unroll 32
    for (int k = 0; k < kCapacity; ++k) {
      if (Has(k)) hn::StoreU(row_[k] - Set(kLevel), kD, rows + k * stride);
    }
  }

  // Call after Level. False, with nothing written, if a score strayed from where the tags work or
  // every path died: then nothing that Step gave can be trusted.
  HWY_INLINE bool Finish(double* rows, double* totals) const {
    const Bits exponents = hn::ShiftRight<52>(hn::BitCast(kBits, strays_));
    if (!hn::AllTrue(kBits, exponents == hn::Zero(kBits)) ||
        !hn::AllTrue(kD, travel_ <= Set(kOrdinaryScore))) {
      return false;
    }
    StoreRows(rows, stride_);
    hn::StoreU(total_, kD, totals);
    return true;
  }

 private:
  static constexpr D kD{};
  static constexpr hn::RebindToUnsigned<D> kBits{};

  static HWY_INLINE Scores Set(double value) { return hn::Set(kD, value); }
  // A capacity from 3 to 8 serves that many states; any other, up to three fewer too.
  HWY_INLINE bool Has(int state) const {
    return state == 0 || (kCapacity > 2 && kCapacity <= 8) || state < kCapacity - 3 ||
           state < states_;
  }

  // Returns the target's next score, and shifts its predecessor into `record`.
  HWY_INLINE Scores Enter(size_t target, const double* scores, Bits& record) {
    // Several chains of maxima hide their latency.
    constexpr int kChains = kCapacity < 4 ? 1 : (kCapacity <= 12 ? 2 : 3);
    Scores chains[kChains];
#pragma GCC unroll 32
    for (int source = 0; source < kCapacity; ++source) {
      const Scores weight = Set(weights_[target * kCapacity + source]);
      // With very few states, latency matters more than throughput.
      const Scores score = kCapacity < 4 ? row_[source] + weight : add_(weight, row_[source]);
      chains[source % kChains] =
          source < kChains ? score : hn::Max(chains[source % kChains], score);
    }
    Scores best = chains[0];
#pragma GCC unroll 4
    for (int i = 1; i < kChains; ++i) best = hn::Max(best, chains[i]);

    strays_ =
        hn::Or(strays_, hn::IfThenElseZero(best > Set(kImpossible), hn::Xor(best, Set(kLevel))));
    // An impossible score has no tag, and its predecessor must still fit the field.
    constexpr int kField = std::min(kTagMask, (1 << SmallRecords<kCapacity>::kBits) - 1);
    record = hn::Or(hn::ShiftLeft<SmallRecords<kCapacity>::kBits>(record),
                    hn::AndNot(hn::BitCast(kBits, best), hn::Set(kBits, kField)));
    return hn::AndNot(hn::BitCast(kD, hn::Set(kBits, kTagMask)), best) +
           hn::LoadU(kD, scores + target * stride_);
  }

  int states_;
  const double* weights_;
  int stride_;
  Adder<D> add_;
  Scores row_[kCapacity];
  Scores total_;
  Scores travel_;
  // Has an exponent bit set if a best score left [2^15, 2^16), where the tags work.
  Scores strays_;
};

}  // namespace viterbi::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
