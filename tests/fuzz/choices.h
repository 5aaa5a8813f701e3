#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <string>
#include <string_view>

namespace viterbi::fuzz {

// Reads a fuzzer's input as a series of decisions. Past its end, each takes its first alternative.
class Choices {
 public:
  Choices(const uint8_t* data, size_t size) : rest_(reinterpret_cast<const char*>(data), size) {}

  // Fewer bytes if the input ends.
  std::string Bytes(size_t count) {
    std::string bytes(rest_.substr(0, count));
    rest_.remove_prefix(bytes.size());
    return bytes;
  }

  template <typename T>
  T Any() {
    T value = 0;
    Bytes(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  // `count` is 1 to 65,536.
  int Below(int count) { return (count <= 256 ? Any<uint8_t>() : Any<uint16_t>()) % count; }
  bool OneIn(int count) { return Below(count) == count - 1; }
  bool Flag() { return OneIn(2); }

  template <typename T>
  T OneOf(std::initializer_list<T> alternatives) {
    return alternatives.begin()[Below(alternatives.size())];
  }

  // At the edge of a type, a domain or a formula's range, or else any bits.
  double OddNumber() {
    using Limits = std::numeric_limits<double>;
    if (OneIn(4)) return Any<double>();
    const double size = OneOf<double>({0,
                                       1,
                                       0.5,
                                       1 - 0x1p-53,
                                       1e-9,
                                       1e-100,
                                       1e-300,
                                       Limits::min(),
                                       Limits::denorm_min(),
                                       280,
                                       745,
                                       4096,
                                       0x1p20,
                                       1e9 - 1,
                                       1e9,
                                       0x1p31,
                                       0x1p53,
                                       1e100,
                                       1e300,
                                       Limits::max(),
                                       Limits::infinity(),
                                       Limits::quiet_NaN()});
    return OneIn(4) ? -size : size;
  }

  int64_t OddInteger() {
    using Limits = std::numeric_limits<int64_t>;
    if (OneIn(4)) return Any<int64_t>();
    return OneOf<int64_t>({0, 1, 2, -1, 1000, 1LL << 31, 1LL << 32, (1LL << 62) - 1,
                           Limits::max() - 1, Limits::max(), Limits::min()});
  }

  // Replaces some of `bytes` with as many others, or with more or fewer.
  void Damage(std::string& bytes) {
    const int first = Below(std::min<size_t>(bytes.size() + 1, 65'536));
    const std::string others = Bytes(Below(24));
    bytes.replace(first, Flag() ? Below(256) : others.size(), others);
  }

 private:
  std::string_view rest_;
};

}  // namespace viterbi::fuzz
