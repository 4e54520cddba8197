#pragma once

#include <bit>
#include <cstdint>

// Sampling by bytes. Points fall on the stream of allocated bytes at exponentially distributed distances
// with the mean D, and a block is sampled if a point falls in it. A block of s bytes so has the chance
// p = 1 - exp(-s / D), whatever came before it, and counting it as s / p bytes leaves no bias.
//
// All of it is in integers: floating point would raise flags that the program can see.
namespace gyre::buffer {

constexpr uint64_t kEveryBlock = 1;  // as a distance

// s / p, in bytes. `distance` is at most 2^32.
constexpr uint64_t sample_weight(uint64_t size, uint64_t distance) {
  constexpr int kPoint = 30;
  constexpr int kHalvings = 8;
  constexpr uint64_t kOne = uint64_t{1} << kPoint;
  if (distance == kEveryBlock || size / distance >= 16) return size;
  // g(x) = (1 - exp(-x)) / x from its series at a small x, and then by g(2x) = g(x) (1 - x g(x) / 2).
  const uint64_t ratio = (size << (kPoint - 4)) / distance << 4;
  const uint64_t x = ratio >> kHalvings;
  uint64_t g = kOne - (x * (kOne - (x * (kOne - x / 4) >> kPoint) / 3) >> kPoint) / 2;
  for (int halvings = kHalvings; halvings > 0; --halvings)
    g = g * (kOne - ((ratio >> halvings) * g >> kPoint) / 2) >> kPoint;
  const uint64_t weight = ((distance << kPoint) + g / 2) / g;
  return weight > size ? weight : size;
}

// One thread's way to the next point. Zeroed memory is a sampler that has not been seeded.
class ByteSampler {
 public:
  // The fast path. If it returns false, nothing has changed, and `picks` decides.
  [[gnu::always_inline]] bool skips(uint64_t size) {
    if (size >= bytes_left_) return false;
    bytes_left_ -= size;
    return true;
  }

  bool is_seeded() const { return bytes_left_ != 0; }
  void seed(uint64_t seed, uint64_t distance) {
    state_ = seed;
    state_ = next_random();
    draw(distance);
  }

  bool picks(uint64_t size, uint64_t distance) {
    if (skips(size)) return false;
    draw(distance);
    return true;
  }

 private:
  // SplitMix64.
  uint64_t next_random() {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
  }

  // -D ln(u), for u uniform in (0, 1). Each squaring of the mantissa gives one more bit of its logarithm.
  void draw(uint64_t distance) {
    constexpr int kPoint = 31;
    constexpr uint64_t kLogOfTwo = 1488522236;
    const uint64_t random = next_random() | 1;
    const int zeros = std::countl_zero(random);
    uint64_t mantissa = random << zeros >> (63 - kPoint);
    uint64_t fraction = 0;
    for (int bit = 0; bit < kPoint; ++bit) {
      mantissa = mantissa * mantissa >> kPoint;
      const uint64_t carry = mantissa >> (kPoint + 1);
      fraction = fraction << 1 | carry;
      mantissa >>= carry;
    }
    const auto logarithm = static_cast<unsigned __int128>((uint64_t{1} + zeros) << kPoint) - fraction;
    bytes_left_ = 1 + static_cast<uint64_t>(logarithm * kLogOfTwo * distance >> 2 * kPoint);
  }

  uint64_t bytes_left_ = 0;
  uint64_t state_ = 0;
};

}  // namespace gyre::buffer
